<?xml version="1.0" encoding="UTF-8"?>
<rss version="2.0">
  <channel>
    <title>Café news</title>
    <link>https://news.example/</link>
    <description>What is new</description>
    <item>
      <title>Crème brûlée &amp; more</title>
      <link>https://news.example/2?a=1&amp;b=2</link>
      <guid isPermaLink="false">2</guid>
      <pubDate>Tue, 03 Mar 2026 02:00:00 PST</pubDate>
      <description>It costs 5 €</description>
    </item>
    <item>
      <title>We are open</title>
      <link>/1</link>
      <guid isPermaLink="false">1</guid>
      <pubDate>Tue, 03 Mar 2026 09:00:00 GMT</pubDate>
    </item>
  </channel>
</rss>
