package redact

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/suite/internal/check"
)

// history knows the subscriptions and keys of one check. The names that it gives hold no text of the hub's.
type history struct {
	subscriptions, keys int
	byPath              map[string]holder
}

type holder struct{ name, token string }

// follow names the tokens that an exchange has issued or revoked.
func (h *history) follow(e *check.Exchange, name func(token, name string)) {
	if e.Status/100 != 2 || e.Path == "/events" {
		return
	}
	if h.byPath == nil {
		h.byPath = map[string]holder{}
	}
	member := func(name string) string { return gjson.GetBytes(e.ResponseBody, name).String() }
	path, rotates := strings.CutSuffix(e.Path, "/token")
	was, known := h.byPath[path]
	switch {
	case e.Path == "/subscriptions":
		h.subscriptions++
		made := holder{fmt.Sprint("sub ", h.subscriptions), member("token")}
		h.byPath[path+"/"+url.PathEscape(member("id"))] = made
		name(made.token, "the token of "+made.name)
	case e.Path == "/keys":
		h.keys++
		role := "subscriber"
		if member("role") == "emitter" {
			role = "emitter"
		}
		made := holder{fmt.Sprint(role, " key ", h.keys), member("token")}
		h.byPath[path+"/"+url.PathEscape(member("id"))] = made
		name(made.token, made.name)
	case known && rotates:
		h.byPath[path] = holder{was.name, member("token")}
		name(was.token, "the rotated token of "+was.name)
		name(member("token"), "the new token of "+was.name)
	case known && e.Method == http.MethodDelete && strings.HasPrefix(path, "/keys/"):
		name(was.token, "the deleted "+was.name)
	}
}
