<?xml version="1.0" encoding="UTF-8"?>
<feed xmlns="http://www.w3.org/2005/Atom">
  <title>Café news</title>
  <id>urn:news</id>
  <updated>2026-03-03T10:00:00Z</updated>
  <entry>
    <id>1</id>
    <title>We are open</title>
    <link href="/1"/>
    <updated>2026-03-03T09:00:00Z</updated>
  </entry>
  <entry>
    <id>2</id>
    <title>Crème brûlée &amp; more</title>
    <link rel="alternate" href="https://news.example/2?a=1&amp;b=2"/>
    <updated>2026-03-03T11:00:00+01:00</updated>
    <summary>It costs 5 €</summary>
  </entry>
</feed>
