package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/spec"
)

const (
	// MaxBytes is the size of the largest report that is read.
	MaxBytes = 32 << 20
	maxDepth = 16
	// maxValues keeps a file of tiny values from filling the memory once it is decoded.
	maxValues = 1 << 20
	// maxProblems is how many problems one error lists.
	maxProblems = 12
)

// Parse reads the JSON form of a report and holds it to its schema. It does not judge the content: Verify does.
func Parse(data []byte) (*Report, error) {
	if len(data) > MaxBytes {
		return nil, fmt.Errorf("it is larger than the limit of %d bytes", MaxBytes)
	}
	text, err := userfile.Decode(data)
	if err != nil {
		return nil, err
	}
	r := new(Report)
	if _, err := decode(text, "report", r); err != nil {
		return nil, err
	}
	return r, nil
}

// JSON returns the form that every other is rendered from.
func (r *Report) JSON() ([]byte, error) {
	whole := *r
	// The schema wants [] where a nil list would give null.
	whole.Settings.Profiles = append([]spec.Profile{}, r.Settings.Profiles...)
	whole.Requirements = append([]spec.Requirement{}, r.Requirements...)
	whole.Checks = append([]Check{}, r.Checks...)
	data, err := json.MarshalIndent(whole, "", "  ")
	return append(data, '\n'), err
}

// decode fills into from an untrusted file of the kind that spec/schemas describes, and returns all its members.
func decode(text []byte, kind string, into any) (map[string]any, error) {
	value, err := strictJSON(text)
	if err != nil {
		return nil, err
	}
	object, _ := value.(map[string]any)
	if format, ok := object["format"].(json.Number); ok {
		if n, err := format.Int64(); err == nil && n > Format {
			return nil, fmt.Errorf("it has format %d, and this program reads format %d; use a newer conformance", n, Format)
		}
	}
	if date, ok := object["date"].(string); ok && kind == "report" {
		object["date"] = strings.Replace(date, " ", "T", 1) // RFC 3339 allows the space
	}
	name := "schemas/" + kind + ".json"
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat = true
	url := "spec:///" + name
	if err := compiler.AddResource(url, bytes.NewReader(spec.Embedded().Files[name])); err != nil {
		return nil, err
	}
	err = compiler.MustCompile(url).Validate(value) // the schema is built in
	if invalid, ok := errors.AsType[*jsonschema.ValidationError](err); ok {
		found := violations(invalid)
		slices.Sort(found)
		return nil, fmt.Errorf("it is not a %s as spec/%s defines it:\n%w", kind, name, found.err())
	} else if err != nil {
		return nil, err
	}
	plain, err := json.Marshal(object)
	return object, errors.Join(err, json.Unmarshal(plain, into))
}

func violations(err *jsonschema.ValidationError) problems {
	var found problems
	for _, cause := range err.Causes {
		found = append(found, violations(cause)...)
	}
	if len(found) == 0 {
		found.add("at /%s: %s", strings.TrimPrefix(err.InstanceLocation, "/"), err.Message)
	}
	return found
}

// strictJSON refuses what two readers could understand differently, such as a member that is given twice.
func strictJSON(text []byte) (any, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return nil, errors.New("it is empty")
	}
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			return nil, fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", lineAt(text, int64(at)))
		}
		at += size
	}
	var syntax *json.SyntaxError
	if err := json.Unmarshal(text, new(json.RawMessage)); errors.As(err, &syntax) {
		return nil, fmt.Errorf("line %d is not JSON: %w%s", lineAt(text, syntax.Offset-1), err, syntaxHint(text[:syntax.Offset]))
	}
	reader := valueReader{Decoder: json.NewDecoder(bytes.NewReader(text))}
	reader.UseNumber()
	value, err := reader.value(1)
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", lineAt(text, reader.InputOffset()), err)
	}
	return value, nil
}

// syntaxHint names the usual slips of editing by hand, given the text up to and including the offending byte.
func syntaxHint(read []byte) string {
	before, last := bytes.TrimSpace(read[:len(read)-1]), read[len(read)-1]
	switch {
	case (last == ']' || last == '}') && bytes.HasSuffix(before, []byte(",")):
		return "; remove the comma before it"
	case last == '/' || last == '#':
		return "; this comment is not allowed"
	}
	return ""
}

// A valueReader reads a text that is known to be valid JSON.
type valueReader struct {
	*json.Decoder
	values int
}

func (r *valueReader) value(depth int) (any, error) {
	if r.values++; r.values > maxValues {
		return nil, fmt.Errorf("it has more than the limit of %d values", maxValues)
	}
	token, err := r.Token()
	if number, ok := token.(json.Number); ok {
		// The schema's arithmetic is exact, so 1e999999999 would keep it busy for hours.
		if _, exponent, _ := strings.Cut(strings.ToLower(string(number)), "e"); len(number) > 40 || len(exponent) > 4 {
			return nil, errors.New("a number is out of range")
		}
		return json.Number(strings.TrimSuffix(string(number), ".0")), nil // to a schema, 1.0 is an integer
	}
	open, nested := token.(json.Delim)
	if !nested {
		return token, err
	}
	if depth > maxDepth {
		return nil, fmt.Errorf("it is nested deeper than the limit of %d", maxDepth)
	}
	if open == '[' {
		return r.array(depth)
	}
	return r.object(depth)
}

func (r *valueReader) array(depth int) (any, error) {
	items := []any{}
	for r.More() {
		item, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	_, err := r.Token()
	return items, err
}

func (r *valueReader) object(depth int) (any, error) {
	members := map[string]any{}
	for r.More() {
		token, _ := r.Token()
		name, _ := token.(string)
		if _, twice := members[name]; twice {
			return nil, fmt.Errorf("the member %q is given twice", textsafe.Cut(name, 100))
		}
		value, err := r.value(depth + 1)
		if err != nil {
			return nil, err
		}
		members[name] = value
	}
	_, err := r.Token()
	return members, err
}

func lineAt(text []byte, offset int64) int {
	return 1 + bytes.Count(text[:max(offset, 0)], []byte("\n"))
}

// problems are the findings about one file, each a safe line.
type problems []string

func (p *problems) add(format string, args ...any) {
	*p = append(*p, textsafe.Line(textsafe.Cut(fmt.Sprintf(format, args...), 400)))
}

func (p problems) err() error {
	if len(p) == 0 {
		return nil
	}
	shown := slices.Clone(p[:min(len(p), maxProblems)])
	if more := len(p) - len(shown); more > 0 {
		shown = append(shown, fmt.Sprintf("and %d more", more))
	}
	return errors.New("  - " + strings.Join(shown, "\n  - "))
}
