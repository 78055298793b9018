package cloudevent

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/client"
)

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
			given.Data != nil && string(given.Data) != string(read.Data) {
			t.Errorf("%s reads as %+v", body, read)
		}
	})
}
