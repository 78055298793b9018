package publish

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite/report"
)

var (
	privateKey = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize))
	publicKey  = privateKey.Public().(ed25519.PublicKey)
	otherKey   = ed25519.NewKeyFromSeed(bytes.Repeat([]byte{2}, ed25519.SeedSize)).Public().(ed25519.PublicKey)
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, path string, data []byte) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
		t.Fatal(err)
	}
	return path
}

func sample(name, version string, verdicts map[spec.Profile]report.Verdict, notes ...string) []byte {
	return must((&report.Report{
		Format: report.Format, Profiles: verdicts, WeekEvidence: report.Clock, Implementation: report.Implementation{Name: name, Version: version},
		Spec: report.SpecIdentity{Version: "0.1", Digest: spec.Embedded().Digest()}, SuiteVersion: "0.1.0", Date: time.Unix(0, 0), Notes: notes,
	}).JSON())
}

var corePasses = map[spec.Profile]report.Verdict{spec.Core: report.Passed, spec.Push: report.Failed}

func TestPublishedReportsAreValidAndIndexed(t *testing.T) {
	const dir = "../../../reports"
	if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
		t.Skip("this copy has no reports/")
	}
	want, err := Index(dir)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := os.ReadFile(filepath.Join(dir, IndexFile)); !bytes.Equal(got, want) {
		t.Fatal("reports/README.md is out of date; run: go run ./cmd/conformance report index reports")
	}
}

// Checked without the library, as a stranger's tool would.
func TestTheEnvelopeIsPlainDSSE(t *testing.T) {
	var e struct {
		PayloadType string
		Payload     []byte
		Signatures  []struct{ Sig []byte }
	}
	g := NewWithT(t)
	g.Expect(json.Unmarshal(must(Sign(t.Context(), []byte("hello"), privateKey)), &e)).To(Succeed())
	signed := fmt.Sprintf("DSSEv1 %d %s 5 hello", len(e.PayloadType), e.PayloadType)
	g.Expect(ed25519.Verify(publicKey, []byte(signed), e.Signatures[0].Sig)).To(BeTrue())
	g.Expect(string(e.Payload)).To(Equal("hello"))
}

func TestNoSignedByteCanChange(t *testing.T) {
	signed := must(Sign(t.Context(), []byte(`{"conformant":false} `+"\n"), privateKey))
	accepts := func(text []byte) bool {
		e, err := openEnvelope(text)
		if e == nil || err != nil {
			return false
		}
		_, err = e.signedBy(t.Context(), []ed25519.PublicKey{otherKey, publicKey})
		return err == nil
	}
	NewWithT(t).Expect(accepts(signed)).To(BeTrue())
	e := must(openEnvelope(signed))
	for _, value := range []string{e.PayloadType, e.Payload, e.Signatures[0].Sig} {
		for i := range len(value) {
			for _, flip := range []byte{1, 3} {
				changed := bytes.Clone(signed)
				changed[bytes.Index(signed, []byte(value))+i] ^= flip
				if accepts(changed) {
					t.Errorf("accepted with byte %d of %s changed", i, value)
				}
			}
		}
	}
}

func TestABareReportIsHeldToTheEnvelopeBesideIt(t *testing.T) {
	g, data := NewWithT(t), sample("acme", "1", corePasses)
	path := write(t, filepath.Join(t.TempDir(), "report.json"), data)
	signer := func(path string, key ed25519.PublicKey) error {
		_, err := must(Open(path)).SignedBy(t.Context(), []ed25519.PublicKey{key})
		return err
	}
	g.Expect(signer(path, publicKey)).To(MatchError(ContainSubstring("is not signed")))
	signed := must(Sign(t.Context(), data, privateKey))
	write(t, EnvelopePath(path), signed)
	g.Expect(signer(path, publicKey)).To(Succeed())
	g.Expect(signer(path, otherKey)).To(MatchError(ContainSubstring("no good signature")))

	write(t, path, append(data, ' '))
	g.Expect(signer(path, publicKey)).To(MatchError(ContainSubstring("not the report that was signed")))
	write(t, path, bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n")))
	g.Expect(signer(path, publicKey)).To(MatchError(ContainSubstring("line endings")))

	write(t, EnvelopePath(path), append([]byte("\ufeff"), bytes.ReplaceAll(signed, []byte("\n"), []byte("\r\n"))...))
	g.Expect(signer(EnvelopePath(path), publicKey)).To(Succeed())

	_, err := Open(write(t, path, append([]byte(`{"conformant": true,`), signed[1:]...)))
	g.Expect(err).To(MatchError(ContainSubstring("both an envelope and a report")))
}

func TestKeysAreReadAsOpenSSLAndOpenSSHWriteThem(t *testing.T) {
	g := NewWithT(t)
	file := func(data []byte) string { return write(t, filepath.Join(t.TempDir(), "key"), data) }
	pkcs8 := func(key any) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})
	}
	pasted := func(data []byte) []byte { return []byte("\ufeff  " + strings.ReplaceAll(string(data), "\n", "\r\n  ")) }
	publicPEM := pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: must(x509.MarshalPKIXPublicKey(publicKey))})
	publicSSH := ssh.MarshalAuthorizedKey(must(ssh.NewPublicKey(publicKey)))

	for _, data := range [][]byte{pkcs8(privateKey), pasted(pkcs8(privateKey)), pem.EncodeToMemory(must(ssh.MarshalPrivateKey(privateKey, "")))} {
		g.Expect(ReadPrivateKey(file(data))).To(Equal(privateKey))
	}
	for _, data := range [][]byte{publicPEM, pasted(publicPEM), append([]byte("ssh-rsa AAAA\n"), publicSSH...)} {
		g.Expect(ReadPublicKeys(file(data))).To(Equal([]ed25519.PublicKey{publicKey}))
	}
	for want, data := range map[string][]byte{
		"is a public key":   publicSSH,
		"is not an Ed25519": pkcs8(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))),
		"has a passphrase":  pem.EncodeToMemory(&pem.Block{Type: "ENCRYPTED PRIVATE KEY", Bytes: []byte{1}}),
	} {
		_, err := ReadPrivateKey(file(data))
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}
	for want, data := range map[string][]byte{"is a private key": pkcs8(privateKey), "holds no Ed25519": []byte("hello")} {
		_, err := ReadPublicKeys(file(data))
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}
}

func acceptAll(*report.Report) error { return nil }

func TestIndex(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/0.1/acme/1.9/report.json", sample("acme", "1.9", corePasses, "Run by <b>us</b>."))
	newer := sample("Acme | Hub", "1.10", corePasses, "Run by\r\n\t<b>us</b>.\n")
	write(t, dir+"/0.1/acme/1.10/report.json", newer)
	write(t, dir+"/0.1/acme/1.10/report.dsse.json", must(Sign(t.Context(), newer, privateKey)))
	write(t, dir+"/0.1/eye/2/report.json", sample("eye", "2", map[spec.Profile]report.Verdict{spec.Watcher: report.Incomplete}))
	NewWithT(t).Expect(string(must(index(dir, acceptAll)))).To(Equal(indexHead + strings.ReplaceAll(`
## Wake protocol 0.1

### Hubs

| Implementation | Version | Conformant | 'core' | 'economics' | 'capabilities' | 'filters' | 'push' | 'durability' | Week | Suite | Date |
|---|---|---|---|---|---|---|---|---|---|---|---|
| [Acme \| Hub](0.1/acme/1.10/report.json) in 'acme' ([signature](0.1/acme/1.10/report.dsse.json)) (note 1) | 1.10 | no | ✅ pass | – | – | – | ❌ fail | – | clock | 0.1.0 | 1970-01-01 |
| [acme](0.1/acme/1.9/report.json) (note 1) | 1.9 | no | ✅ pass | – | – | – | ❌ fail | – | clock | 0.1.0 | 1970-01-01 |

1. Run by &lt;b&gt;us&lt;/b&gt;.

### Wake targets

| Implementation | Version | 'watcher' | 'receiver' | 'agent' | Suite | Date |
|---|---|---|---|---|---|---|
| [eye](0.1/eye/2/report.json) | 2 | incomplete | – | – | 0.1.0 | 1970-01-01 |
`, "'", "`")))
}

func TestIndexRefuses(t *testing.T) {
	good := sample("acme", "1", corePasses)
	for want, files := range map[string]map[string][]byte{
		"holds no report":       {"notes.txt": nil},
		"a report goes at":      {"0.1/acme/report.json": good},
		"folders named with":    {"0.1/a)b/1/report.json": good},
		"it goes in 0.1/acme/1": {"0.1/acme/2/report.json": good},
		"--name and --version":  {"0.1/acme/1/report.json": sample("", "1", corePasses)},
		"not the report that":   {"0.1/acme/1/report.json": good, "0.1/acme/1/report.dsse.json": must(Sign(t.Context(), []byte("{}"), privateKey))},
	} {
		dir := t.TempDir()
		for name, data := range files {
			write(t, filepath.Join(dir, name), data)
		}
		_, err := index(dir, acceptAll)
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
	dir := t.TempDir()
	write(t, dir+"/0.1/acme/1/report.json", good)
	_, err := Index(dir)
	NewWithT(t).Expect(err).To(MatchError(ContainSubstring("does not verify")))
}

func FuzzOpenEnvelope(f *testing.F) {
	f.Add(must(Sign(f.Context(), []byte("hello"), privateKey)))
	f.Add([]byte(`{"payloadType":"` + PayloadType + `","payload":"` + base64.URLEncoding.EncodeToString([]byte("???")) + `","signatures":[{}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if e, _ := openEnvelope(text); e != nil {
			if _, err := e.signedBy(t.Context(), []ed25519.PublicKey{publicKey}); err == nil && string(e.report) != "hello" {
				t.Fatalf("accepted %q, which nobody signed", e.report)
			}
		}
	})
}
