package strictjson

import (
	"testing"
	"unsafe"

	. "github.com/onsi/gomega"
)

// A text that shared the body's memory would keep all of that alive, and the store would count only the text.
func TestATextThatIsReadDoesNotHoldOnToTheBody(t *testing.T) {
	g := NewWithT(t)
	o, err := Parse([]byte(`{"note":"n","types":["t"]}`))
	g.Expect(err).NotTo(HaveOccurred())
	noteInBody, typeInBody := o.Members[0].Value.Str, o.Members[1].Value.Array()[0].Str
	var note string
	var types []string
	o.Text("note", &note)
	o.Texts("types", &types)

	g.Expect(append(types, note)).To(Equal([]string{"t", "n"}))
	g.Expect(unsafe.StringData(note)).NotTo(BeIdenticalTo(unsafe.StringData(noteInBody)))
	g.Expect(unsafe.StringData(types[0])).NotTo(BeIdenticalTo(unsafe.StringData(typeInBody)))
}
