package site

import (
	"fmt"
	"mime"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/browsertest"
)

// probe writes down what the browser made of a page at a phone's width, with all that shows a report unfolded.
const probe = `<output></output><script>function look(frame) {
  const d = frame.contentDocument;
  d.querySelectorAll("#json-answers details, [id='profile.core'], [id='route.emit']").forEach(e => e.open = true);
  const seen = [frame.name,
    "active=" + d.querySelectorAll("script, [onerror], img:not([src='badge.svg']), [href^=javascript]").length,
    "styled=" + (getComputedStyle(d.body).overflowWrap == "anywhere"),
    "whole=" + (d.querySelector("body > footer") != null),
    "images=" + [...d.images].every(e => e.naturalWidth > 0),
    "overflow=" + (d.documentElement.scrollWidth > d.documentElement.clientWidth),
    "text=" + d.body.innerText.includes("<script>document.title='owned'</" + "script>")];
  const filter = d.querySelector("#findings");
  if (filter) {
    filter.click();
    const rows = [...d.querySelectorAll("[id='profile.core'] tbody th a")];
    seen.push("findings=" + rows.filter(e => e.checkVisibility()).map(e => e.textContent));
  }
  document.querySelector("output").textContent += seen.join(" ") + "\n";
}</script>`

func TestAHostileReportBreaksNoPageInABrowser(t *testing.T) {
	t.Parallel()
	const prefix = "/some/path/"
	const sound = " active=0 styled=true whole=true images=true overflow=false text="
	files, frames := sampleSite(), probe
	var want []string
	for name, rest := range map[string]string{
		"index.html":                      "false",
		"spec/index.html":                 "true",
		"compare/index.html":              "true findings=json-answers,ack-monotonic",
		"implementations/rude/index.html": "true",
		"reports/0.2/rude/b-" + strings.Repeat("w", 90) + "/index.html": "true",
	} {
		frames += fmt.Sprintf(`<iframe name="%s" src="%s" width="360" onload="look(this)"></iframe>`, name, prefix+name)
		want = append(want, name+sound+rest)
	}
	var strays atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch data, ok := files[strings.TrimPrefix(r.URL.Path, prefix)]; {
		case ok:
			w.Header().Set("Content-Type", mime.TypeByExtension(path.Ext(r.URL.Path)))
			_, _ = w.Write(data)
		case r.URL.Path == "/":
			fmt.Fprint(w, "<!doctype html>", frames)
		case r.URL.Path != "/favicon.ico":
			strays.Add(1)
		}
	}))
	defer server.Close()

	g := NewWithT(t)
	g.Expect(strings.Split(strings.TrimSpace(browsertest.Output(t, server.URL)), "\n")).To(ConsistOf(want))
	g.Expect(strays.Load()).To(BeZero(), "a page asked for a file that the site does not have")
}
