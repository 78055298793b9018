package main

import (
	"crypto/ed25519"
	"encoding/pem"
	"html"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
)

// writeKeys writes NAME and NAME.pub, and returns their fingerprint.
func (w workspace) writeKeys(name string) string {
	public, private, err := ed25519.GenerateKey(nil)
	w.Expect(err).NotTo(HaveOccurred())
	block, err := ssh.MarshalPrivateKey(private, "")
	w.Expect(err).NotTo(HaveOccurred())
	sshPublic, err := ssh.NewPublicKey(public)
	w.Expect(err).NotTo(HaveOccurred())
	w.write(name, string(pem.EncodeToMemory(block)))
	w.write(name+".pub", string(ssh.MarshalAuthorizedKey(sshPublic)))
	return ssh.FingerprintSHA256(sshPublic)
}

func TestSite(t *testing.T) {
	w := newWorkspace(t)
	signer, r := w.writeKeys("key"), w.storedCoreReport()
	w.writeKeys("other")
	path := w.writeReport("reports/"+r.Spec.Version+"/acme/1.0/report.json", r)
	w.conformance(0, "report", "sign", path, "--key", "key")
	page := func() string { return html.UnescapeString(w.read("site/implementations/acme/index.html")) }

	w.Expect(w.conformance(0, "site", "reports", "--out", "site")).To(ContainSubstring("no signer is shown"))
	w.Expect(page()).NotTo(ContainSubstring(signer))
	w.conformance(0, "site", "reports", "--out", "site", "--key", "key.pub", "--key", "other.pub")
	w.Expect(page()).To(ContainSubstring(signer))
	w.conformance(0, "report", "verify", "site/"+path, "--key", "key.pub")

	r.Conformant = true
	w.writeReport(path, r)
	w.Expect(w.conformance(1, "site", "reports", "--out", "forged")).To(ContainSubstring("conformant is true"))
	w.Expect(filepath.Join(w.dir, "forged")).NotTo(BeAnExistingFile())
	w.Expect(w.conformance(2, "site", "reports")).To(ContainSubstring("give --out"))
	w.Expect(w.conformance(2, "site", "reports", "--out", "reports/site")).To(ContainSubstring("inside reports"))
	w.conformance(2, "site", "absent", "--out", "site")

	w.Expect(w.conformance(0, "site", "--out", "site")).To(ContainSubstring("0 reports"))
	w.Expect(filepath.Join(w.dir, "site/implementations")).NotTo(BeAnExistingFile())
}

func TestAPageWithASiteAndASigner(t *testing.T) {
	w := newWorkspace(t)
	signer := w.writeKeys("key")
	w.writeKeys("other")
	w.conformance(0, "report", "sign", w.writeReport("report.json", w.storedCoreReport()), "--key", "key")
	render := func(status int, flags ...string) string {
		args := append([]string{"report", "render", "report.dsse.json", "--html", "-"}, flags...)
		return html.UnescapeString(w.conformance(status, args...))
	}
	w.Expect(render(0)).NotTo(ContainSubstring(signer))
	w.Expect(render(0, "--key", "key.pub", "--site-url", "https://example.org/wake")).To(And(
		ContainSubstring(signer), ContainSubstring(`"https://example.org/wake/spec/index.html#ack-monotonic"`)))
	w.Expect(render(1, "--key", "other.pub")).To(And(ContainSubstring("no good signature"), Not(ContainSubstring("<html"))))
	render(2, "--key", "")
	w.Expect(render(2, "--site-url", "javascript:alert(1)")).To(ContainSubstring("--site-url: "))
	w.Expect(w.conformance(2, "run", "--site-url", "https://example.org")).To(ContainSubstring("needs --html"))
}
