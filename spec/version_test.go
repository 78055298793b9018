package spec

import (
	"testing"
	"testing/fstest"

	. "github.com/onsi/gomega"
)

func TestAVersionHasWhatItAndThoseBeforeItAdded(t *testing.T) {
	g := NewWithT(t)
	s, err := Load(fstest.MapFS{OpenAPIFile: {}, ProseFile: {Data: []byte(`# Wake, version 1.0
- **c** (MUST, push, since 0.10): MUST
- **a** (MUST, core): MUST
- **b** (MUST, core, since 0.9): MUST`)}})
	g.Expect(err).To(Succeed())
	g.Expect(s.Versions()).To(Equal([]string{"0.1", "0.9", "0.10", "1.0"}))
	g.Expect(s.At("0.1").Requirements).To(HaveExactElements(HaveField("ID", "a")))
	g.Expect(s.At("0.9").Versions()).To(Equal([]string{"0.1", "0.9"}))
	g.Expect(s.At("0.9").Profiles()).To(Equal([]Profile{Core}))
	g.Expect(s.At("0.10").Profiles()).To(Equal([]Profile{Core, Push}))
	g.Expect(s.At("0.9").Digest()).To(Equal(s.Digest()))
}
