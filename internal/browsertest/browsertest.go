// Package browsertest lets a test look at its own pages in headless Chromium.
package browsertest

import (
	"context"
	"html"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"
)

// Output loads a page from 127.0.0.1, and returns the text that the page's script has put in its <output> element.
// Without chromium on the PATH the test is skipped, or fails where CI is set.
func Output(t testing.TB, url string) string {
	t.Helper()
	chromium, err := exec.LookPath("chromium")
	switch {
	case err != nil && os.Getenv("CI") != "":
		t.Fatal("CI is set, but there is no chromium on the PATH")
	case err != nil:
		t.Skip("needs chromium on the PATH")
	}
	// Not t.TempDir: the browser's other processes may still be writing when it has exited.
	profile, err := os.MkdirTemp("", "chromium")
	if err != nil {
		t.Fatal(err)
	}
	defer os.RemoveAll(profile)
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir=" + profile, "--dump-dom", url,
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
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &complaints)
	}
	output := regexp.MustCompile(`(?s)<output>(.*)</output>`).FindSubmatch(dom)
	if output == nil {
		t.Fatalf("the page has no <output>:\n%s", dom)
	}
	return html.UnescapeString(string(output[1]))
}
