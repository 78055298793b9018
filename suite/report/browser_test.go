package report

import (
	"context"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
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
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("needs chromium on the PATH")
	}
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

	// Not t.TempDir: the browser's helpers may still be writing when it has exited.
	profile, err := os.MkdirTemp("", "chromium")
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile, "--dump-dom", server.URL,
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it refuses to start as root otherwise
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	browser := exec.CommandContext(ctx, chromium, args...)
	var complaints strings.Builder
	browser.Stderr, browser.WaitDelay = &complaints, 30*time.Second
	dom, err := browser.Output()
	g.Expect(err).NotTo(HaveOccurred(), complaints.String())

	seen := html.UnescapeString(regexp.MustCompile(`(?s)<output>.*</output>`).FindString(string(dom)))
	for _, want := range []string{
		"title=<script>document.title='owned'</script>", "active=0", "styled=true", "overflow=false",
		"show-all=ack,cache,week,loopback,budget,token,signed;", "show-fail=ack;", "show-error=token;", "show-warn=cache;",
		"show-skip=budget;", "show-pass=signed;", "show-na=week;", "show-untested=loopback;",
	} {
		g.Expect(seen).To(ContainSubstring(want))
	}
	g.Expect(strays.Load()).To(BeZero(), "the page asked for another file")
}
