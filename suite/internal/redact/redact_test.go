package redact

import (
	"encoding/json"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/wakespec/wakespec/suite/report"
)

func TestNoPartOfASecretSurvivesWhereverTheTextIsCut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const alphabet = `ABCDEFGHIJKLMNOP+/="& `
	for range 500 {
		secret := "QQQQ"
		for range 4 + random.IntN(40) {
			secret += string(alphabet[random.IntN(len(alphabet))])
		}
		var secrets Set
		secrets.Add(secret)
		quoted, _ := json.Marshal(secret)
		form := []string{secret, url.QueryEscape(secret), string(quoted)}[random.IntN(3)]

		text := secrets.Text(strings.Repeat("é", (report.MaxText-random.IntN(120))/2) + form + "\xff" + form)
		if strings.Contains(text, "Q") || len(text) > report.MaxText || !utf8.ValidString(text) {
			t.Fatalf("%q became %d bytes that end in %q", form, len(text), text[len(text)-100:])
		}
	}
}

func TestSecretsThatNobodyAnnouncedAreHiddenByTheirForm(t *testing.T) {
	var secrets Set
	for text, want := range map[string]string{
		`{"id":"a","token" : "t\"x"}`:      `{"id":"a","token" : "[hidden]"}`,
		"key whsec_AAAAAAAAAAAAAAAAAAAA==": "key [hidden]",
		"--db postgres://me:pw@db/wake":    "--db postgres://me:[hidden]@db/wake",
		"http://127.0.0.1:7777/a@b":        "http://127.0.0.1:7777/a@b",
	} {
		if got := secrets.Text(text); got != want {
			t.Errorf("%s became %s, want %s", text, got, want)
		}
	}
}
