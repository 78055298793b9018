package bridge

import (
	"context"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	. "github.com/onsi/gomega"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func (r *rig) pipe() Pipe {
	return Pipe{Sink: r.sink, Type: "row", Fields: Fields{IDFrom: []string{"/id"}}}
}

func TestLinesBecomeEventsAndAReplayInAnyFormAddsNothing(t *testing.T) {
	r := newRig(t)
	const first, second = `{"op":"insert","id":9007199254740993,"a/b":["Zoë <&>"]}`, `{"op":"delete","id":"x y"}`
	p := r.pipe()
	p.TypeFrom, p.SubjectFrom = "/op", "/a~1b/0"
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(first + "\r\n" + second + "\r\n")
	for _, input := range []string{
		first + "\n" + second + "\n",
		"\ufeff" + first + "\r\n\r\n  \t\r\n\ufeff" + second,
		"\x1e" + first + " \r\x1e" + second + "\r",
		utf16,
		strings.Replace(first, "993", "993.0", 1),
	} {
		r.Expect(p.Run(t.Context(), strings.NewReader(input))).To(Succeed())
	}
	r.Expect(r.emits.Load()).To(BeEquivalentTo(9))
	var got []string
	for _, e := range r.events() {
		got = append(got, e.Type, e.ID, e.Subject, string(e.Data))
	}
	r.Expect(got).To(Equal([]string{"row.insert", "9007199254740993", "Zoë <&>", first, "row.delete", "x y", "", second}))
}

func TestIDsOfSeveralPartsAndOfTheContent(t *testing.T) {
	r := newRig(t)
	p := r.pipe()
	p.IDFrom = []string{"/a", "/b"}
	r.Expect(p.Run(t.Context(), strings.NewReader(`{"a":"x:y","b":0}`+"\n"+`{"a":"x","b":"y:0"}`))).To(Succeed())
	r.Expect(r.ids()).To(Equal([]string{"x%3Ay:0", "x:y%3A0"}))
	p.IDFrom = []string{""}
	r.Expect(p.Run(t.Context(), strings.NewReader(`{"a":1,"b":2}`+"\n"+`{"b": 2, "a": 1}`+"\n"+`{"a":1,"b":3}`))).To(Succeed())
	r.Expect(r.ids()).To(HaveLen(4))
}

func TestThePipeStopsAtABadLineAndNamesIt(t *testing.T) {
	r := newRig(t)
	p := r.pipe()
	p.TypeFrom = "/op"
	for bad, cause := range map[string]string{
		`{"id":`:                            "each line needs a whole value",
		`{"id":2,"op":"a"}{}`:               "more follows",
		`{"op":"a","id":null}`:              "no id at /id",
		`{"id":2}`:                          "no type at /op",
		`{"id":2,"op":{}}`:                  "not text",
		`{"id":2,"op":"a,b"}`:               "no event type",
		"\"\xe9\"":                          "not UTF-8",
		`{"id":1,"op":"other"}`:             "409",
		strings.Repeat("[", 20_000):         "max depth",
		strings.Repeat("1", 2*maxLineBytes): "longer than the limit",
	} {
		err := p.Run(t.Context(), strings.NewReader(`{"id":1,"op":"a"}`+"\r\n\r\n"+bad+"\r\n"+`{"id":4,"op":"a"}`))
		r.Expect(err).To(MatchError(And(HavePrefix("line 3: "), ContainSubstring(cause))))
		r.Expect(r.ids()).To(Equal([]string{"1"}))
	}
}

func TestThePipeWaitsOutAnOutageAndKeepsTheOrder(t *testing.T) {
	r := newRig(t)
	r.hubAnswers(func(w http.ResponseWriter, _ *http.Request) {
		r.hubDown()
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	in, out := io.Pipe()
	start, done := time.Now(), make(chan error, 1)
	go func() { done <- r.pipe().Run(t.Context(), in) }()
	_, _ = io.WriteString(out, "{\"id\":1}\n{\"id\":2}\n")
	r.Eventually(r.emits.Load).Should(BeNumerically(">=", 2))
	r.Expect(time.Since(start)).To(BeNumerically(">=", time.Second))
	r.hubUp()
	r.Eventually(r.ids).Should(Equal([]string{"1", "2"}), "while the input is still open")
	out.Close()
	r.Expect(<-done).To(Succeed())
}

func TestAnInterruptedPipeIsNoSuccess(t *testing.T) {
	r := newRig(t)
	in, out := io.Pipe()
	defer out.Close()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	r.Expect(r.pipe().Run(ctx, in)).To(MatchError("stopped before line 1"))
}

func TestLinesSplitAlikeHoweverTheyArrive(t *testing.T) {
	t.Parallel()
	lineEnd := regexp.MustCompile("\r\n|\r|\n")
	rapid.Check(t, func(t *rapid.T) {
		input := rapid.StringOf(rapid.RuneFrom([]rune("a€\r\n"))).Draw(t, "input") + "z"
		var got []string
		for lines := readLines(context.Background(), iotest.OneByteReader(strings.NewReader(input))); ; {
			l := <-lines
			if errors.Is(l.err, io.EOF) {
				break
			}
			got = append(got, string(l.text))
		}
		NewWithT(t).Expect(got).To(Equal(lineEnd.Split(input, -1)))
	})
}

func FuzzLineToEvent(f *testing.F) {
	f.Add([]byte(`{"op":"a","id":[1,{"b":2e400}],"to":["x"]}`), "/to/0")
	f.Fuzz(func(t *testing.T, text []byte, pointer string) {
		p := Pipe{TypeFrom: "/op", Fields: Fields{IDFrom: []string{"/id"}, SubjectFrom: pointer}}
		event, err := p.event(text)
		if again, _ := p.event(text); err == nil && (event.ID != again.ID || len(toJSON(event)) == 0) {
			t.Errorf("an unstable id or an event that is not JSON: %+v", event)
		}
	})
}
