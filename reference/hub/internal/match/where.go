package match

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub/internal/cloudevent"
)

type predicate struct {
	path  pointer
	holds func(gjson.Result) bool
	// oneOf has the canonical values that satisfy an eq or an in.
	oneOf map[string]bool
}

func compilePredicate(spec client.Predicate) (predicate, error) {
	if !pointerSyntax.MatchString(spec.Path) {
		return predicate{}, fmt.Errorf("path %q is no JSON Pointer, such as /data/amount", spec.Path)
	}
	value := gjson.ParseBytes(spec.Value)
	if err := checkNumbers(value, maxFilterExponent); err != nil {
		return predicate{}, err
	}
	p := predicate{path: pointer(spec.Path)}
	valueOK, kind := value.Exists(), "a value"
	switch spec.Op {
	case "eq", "in":
		items := []gjson.Result{value}
		if spec.Op == "in" {
			valueOK, kind, items = value.IsArray(), "an array", value.Array()
		}
		p.oneOf = map[string]bool{}
		for _, item := range items {
			p.oneOf[canonical(item)] = true
		}
		p.holds = func(v gjson.Result) bool { return v.Exists() && p.oneOf[canonical(v)] }
	case "ne":
		other := canonical(value)
		p.holds = func(v gjson.Result) bool { return v.Exists() && canonical(v) != other }
	case "lt", "le", "gt", "ge":
		valueOK, kind = value.Type == gjson.Number, "a number"
		bound := parseDecimal(value.Raw)
		orders := map[string][]int{"lt": {-1}, "le": {-1, 0}, "gt": {1}, "ge": {0, 1}}[spec.Op]
		p.holds = func(v gjson.Result) bool {
			return v.Type == gjson.Number && slices.Contains(orders, parseDecimal(v.Raw).compare(bound))
		}
	case "prefix", "contains":
		valueOK, kind = value.Type == gjson.String, "a string"
		test := strings.Contains
		if spec.Op == "prefix" {
			test = strings.HasPrefix
		}
		p.holds = func(v gjson.Result) bool { return v.Type == gjson.String && test(v.Str, value.Str) }
	case "exists":
		valueOK, kind = value.IsBool(), "true or false"
		p.holds = func(v gjson.Result) bool { return v.Exists() == value.Bool() }
	default:
		return p, fmt.Errorf("op %q is none of eq, ne, in, lt, le, gt, ge, prefix, contains and exists", spec.Op)
	}
	if !valueOK {
		return p, fmt.Errorf("%s needs %s", spec.Op, kind)
	}
	return p, nil
}

// pointer is a JSON Pointer (RFC 6901). It walks the text of an event, which is never decoded as a whole.
type pointer string

var (
	pointerSyntax  = regexp.MustCompile(`^(/([^~/]|~[01])*)*$`)
	pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")
)

func (p pointer) find(e Event) gjson.Result {
	document := e.JSON
	if (p == "" || p == "/seq") && len(document) > 0 {
		document = cloudevent.Append(nil, e)
	}
	// Nobody changes an event's bytes. A copy for each predicate would make every tenant wait for the collector.
	at := gjson.Parse(unsafe.String(unsafe.SliceData(document), len(document)))
	if p == "" {
		return at
	}
	for token := range strings.SplitSeq(string(p[1:]), "/") {
		if at.Type != gjson.JSON {
			return gjson.Result{}
		}
		if at.IsArray() {
			at = itemOf(at, token)
			continue
		}
		if strings.Contains(token, "~") {
			token = pointerEscapes.Replace(token)
		}
		var next gjson.Result
		at.ForEach(func(key, value gjson.Result) bool {
			if key.Str == token {
				next = value // of two members with one name the last counts, as in most parsers
			}
			return true
		})
		at = next
	}
	return at
}

// itemOf decodes none of the items before the one that the token names, and reads none after it.
func itemOf(array gjson.Result, token string) gjson.Result {
	if index, err := strconv.Atoi(token); err != nil || index < 0 || strconv.Itoa(index) != token {
		return gjson.Result{}
	}
	return array.Get(token)
}

// canonical returns a text that is the same for equal JSON values, and only for those.
func canonical(v gjson.Result) string {
	switch {
	case v.Type == gjson.Number:
		return parseDecimal(v.Raw).String()
	case v.Type == gjson.String:
		return strconv.Quote(v.Str)
	case v.Type != gjson.JSON:
		return v.Raw
	}
	var text strings.Builder
	add := func(part string) {
		text.WriteString(part)
		text.WriteByte(',')
	}
	add(v.Raw[:1])
	members := map[string]string{}
	v.ForEach(func(key, value gjson.Result) bool {
		if key.Type == gjson.String {
			members[strconv.Quote(key.Str)] = canonical(value)
		} else {
			add(canonical(value))
		}
		return true
	})
	for _, name := range slices.Sorted(maps.Keys(members)) {
		add(name + ":" + members[name])
	}
	add(")")
	return text.String()
}

// decimal is the number sign × 0.digits × 10^exponent, with no zero at either end of digits.
// Comparing in this form keeps every digit and never expands an exponent.
type decimal struct {
	sign     int
	digits   string
	exponent int64
}

// An event's exponent saturates far beyond what a filter may name, so comparisons stay exact.
const (
	maxFilterExponent = 1e15
	saturatedExponent = 1e17
)

func parseDecimal(number string) decimal {
	d := decimal{sign: 1}
	if rest, negative := strings.CutPrefix(number, "-"); negative {
		d.sign, number = -1, rest
	}
	if e := strings.IndexAny(number, "eE"); e >= 0 {
		exponent, _ := strconv.ParseInt(number[e+1:], 10, 64) // out of range gives the nearest value
		d.exponent, number = max(-saturatedExponent, min(exponent, saturatedExponent)), number[:e]
	}
	whole, fraction, _ := strings.Cut(number, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	d.exponent += int64(len(digits) - len(fraction))
	if d.digits = strings.TrimRight(digits, "0"); d.digits == "" {
		return decimal{}
	}
	return d
}

func (d decimal) compare(other decimal) int {
	magnitude := cmp.Or(cmp.Compare(d.exponent, other.exponent), cmp.Compare(d.digits, other.digits))
	return cmp.Or(cmp.Compare(d.sign, other.sign), d.sign*magnitude)
}

func (d decimal) String() string {
	if d.sign == 0 {
		return "0"
	}
	text := "0." + d.digits + "e" + strconv.FormatInt(d.exponent, 10)
	if d.sign < 0 {
		return "-" + text
	}
	return text
}

func checkNumbers(v gjson.Result, maxExponent int64) error {
	isBeyond := func(number string) bool {
		d := parseDecimal(number)
		return max(d.exponent, -d.exponent) > maxExponent
	}
	if hasNumber(v, isBeyond) {
		return fmt.Errorf("the exponent of a number must be within ±%d", maxExponent)
	}
	return nil
}

// hasNumber reports whether one of the numbers in a value, as it is written, passes the test.
func hasNumber(v gjson.Result, test func(number string) bool) (found bool) {
	if v.Type != gjson.JSON {
		return v.Type == gjson.Number && test(v.Raw)
	}
	v.ForEach(func(_, item gjson.Result) bool {
		found = hasNumber(item, test)
		return !found
	})
	return found
}
