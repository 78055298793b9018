package report

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/internal/browsertest"
)

// probe frames the report at a phone's width, works its filter, and writes down what the browser made of it.
const probe = `<iframe src="/report" width="360" height="600" onload="look(this.contentDocument)"></iframe><output></output>
<script>function look(d) {
  const shown = () => [...d.querySelectorAll(".item")].filter(e => e.checkVisibility()).map(e => e.id).join(",");
  const seen = ["title=" + d.querySelector("h1").textContent, "active=" + d.querySelectorAll("script,img").length,
    "styled=" + (getComputedStyle(d.querySelector(".cards")).display == "grid"),
    "overflow=" + (d.documentElement.scrollWidth > d.documentElement.clientWidth)];
  for (const choice of d.querySelectorAll(".filter input")) { choice.click(); seen.push(choice.id + "=" + shown() + ";") }
  document.querySelector("output").textContent = seen.join("\n");
}</script>`

func TestHTMLInABrowser(t *testing.T) {
	t.Parallel()
	page := text(t, sampleSaying(hostile+strings.Repeat("W", 300)).HTML)
	var strays atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/html")
		switch r.URL.Path {
		case "/":
			fmt.Fprint(w, probe)
		case "/report":
			fmt.Fprint(w, page)
		case "/favicon.ico":
		default:
			strays.Add(1)
		}
	}))
	defer server.Close()

	g := NewWithT(t)
	seen := browsertest.Output(t, server.URL)
	for _, want := range []string{
		"title=<script>document.title='owned'</script>", "active=0", "styled=true", "overflow=false",
		"show-all=ack,cache,week,loopback,budget,token,signed;", "show-fail=ack;", "show-error=token;", "show-warn=cache;",
		"show-skip=budget;", "show-pass=signed;", "show-na=week;", "show-untested=loopback;",
	} {
		g.Expect(seen).To(ContainSubstring(want))
	}
	g.Expect(strays.Load()).To(BeZero(), "the page asked for another file")
}
