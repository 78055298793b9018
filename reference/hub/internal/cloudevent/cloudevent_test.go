package cloudevent

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/wakespec/wakespec/reference/client"
)

// stored returns an event as the hub keeps it.
func stored(g *WithT, body string) []byte {
	e, err := Parse([]byte(body), "default", time.Unix(0, 0).UTC())
	g.Expect(err).To(Succeed(), body)
	return e.JSON
}

func TestAnAttributeThatIsNullIsAbsent(t *testing.T) {
	g := NewWithT(t)
	const start = `{"type":"t","id":"1"`
	for given, same := range map[string]string{
		`,"subject":null,"source":null,"time":null,"specversion":null`: ``,
		`,"datacontenttype":null,"dataschema":null,"extension":null`:   ``,
		`,"data":1,"data_base64":null`:                                 `,"data":1`,
		`,"data":null,"data_base64":"AA=="`:                            `,"data_base64":"AA=="`,
	} {
		g.Expect(stored(g, start+given+"}")).To(MatchJSON(stored(g, start+same+"}")))
	}
	g.Expect(stored(g, `{"type":"t","id":null}`)).To(ContainSubstring(`"id":"evt_`))
	g.Expect(stored(g, `{"type":"t","data":null,"data_base64":null}`)).To(ContainSubstring(`"data":null`))
	for body, cause := range map[string]string{
		`{"type":null}`:                   "is required",
		`{"type":"t","id":null,"id":"1"}`: "is given twice",
	} {
		_, err := Parse([]byte(body), "default", time.Now())
		g.Expect(err).To(MatchError(ContainSubstring(cause)))
	}
}

func TestWhatTheSDKsCannotReadIsStillKept(t *testing.T) {
	g := NewWithT(t)
	const members = `"source":"100%","big":9007199254740993`
	g.Expect(stored(g, `{"type":"t",`+members+`}`)).To(ContainSubstring(members))
}

func TestHeadersAreUnquotedAndThenPercentDecoded(t *testing.T) {
	g := NewWithT(t)
	for written, want := range map[string]string{
		`"com.x"`:       `com.x`,
		`" a \"b\" \\"`: ` a "b" \`,
		`"%E2%82%AC"`:   `€`,
		`"100%"`:        `100%`,
		`%22a%22`:       `"a"`,
		`%2541`:         `%41`,
		`"a" or "b"`:    `"a" or "b"`,
		`"a\"`:          `"a\"`,
		`"`:             `"`,
		`C:\logs`:       `C:\logs`,
	} {
		header := http.Header{"Ce-Specversion": {`"1.0"`}, "Ce-Type": {written}}
		body, err := FromBinaryMode(header, nil)
		g.Expect(err).To(Succeed())
		g.Expect(Parse(body, "default", time.Now())).To(HaveField("Type", want), written)
	}
	_, err := FromBinaryMode(http.Header{"Ce-Type": {"\"\\\xff\""}}, nil)
	g.Expect(err).To(MatchError(ContainSubstring("UTF-8")))
}

func FuzzParseEvent(f *testing.F) {
	for _, seed := range []string{
		`{"type":"t","seq":[],"data":{"a":"\ud800"},"ext":-1,"time":"2016-12-31t23:59:60z"}`, "\ufeff {\"\\u0074ype\":\"t\"}\r\n",
		`{"type":"t","type":"u"}`, `{"type":"t","id":"\udc00"}`, `{"type":"t","data":` + strings.Repeat("[", 200), `{"type":"t","data":01}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		e, err := Parse(body, `a "source"`, time.Now())
		if err != nil {
			return
		}
		e.Seq = 1 << 31
		var given, read client.Event
		_ = json.Unmarshal([]byte(strings.TrimPrefix(string(body), "\ufeff")), &given)
		if err := json.Unmarshal(Append(nil, e), &read); err != nil {
			t.Fatalf("%s was accepted and reads as %s: %v", body, e.JSON, err)
		}
		if read.Seq != "2147483648" || read.ID != e.ID || read.Source != e.Source || read.Type != e.Type || read.Subject != e.Subject ||
			given.Data != nil && read.Extensions["data_base64"] == nil &&
				string(given.Data) != string(read.Data) {
			t.Errorf("%s reads as %+v", body, read)
		}
	})
}
