package userfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAByteOrderMarkChoosesTheEncoding(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "file")
	for saved, want := range map[string]string{
		"":                                 "",
		"1":                                "1",
		"é😀":                               "é😀",
		"\xef\xbb\xbf":                     "",
		"\xef\xbb\xbfé😀":                   "é😀",
		"\xff\xfe":                         "",
		"\xff\xfe\xe9\x00\x3d\xd8\x00\xde": "é😀",
		"\xfe\xff\x00\xe9\xd8\x3d\xde\x00": "é😀",
		// Callers refuse what is not UTF-8, so it has to reach them.
		"caf\xe9":             "caf\xe9",
		"\xef\xbb\xbfcaf\xe9": "caf\xe9",
	} {
		g.Expect(os.WriteFile(path, []byte(saved), 0o600)).To(Succeed())
		g.Expect(Read(path, 100)).To(BeEquivalentTo(want), "%q", saved)
		g.Expect(ReadFrom(strings.NewReader(saved), "the stream", 100)).To(BeEquivalentTo(want), "%q", saved)
	}
}

func TestTheLimitCountsTheBytesAsSaved(t *testing.T) {
	g := NewWithT(t)
	const saved = "\xff\xfea\x00b\x00"
	g.Expect(ReadFrom(strings.NewReader(saved), "the stream", 6)).To(BeEquivalentTo("ab"))
	_, err := ReadFrom(strings.NewReader(saved), "the stream", 5)
	g.Expect(err).To(MatchError("the stream is larger than the limit of 5 bytes"))
}
