package match

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/tidwall/gjson"
)

const (
	maxSchemaBytes = 16 << 10
	// A validation may take so many steps, and so many more for each byte of the event.
	baseSteps, stepsPerByte = 250_000, 3
	// A schema takes about so many bytes for each of its own, and for each instruction of its patterns.
	bytesPerByte, bytesPerInstruction = 150, 100
	// The validator expands numbers, so a schema's are limited and an event's are clamped well beyond that.
	maxSchemaExponent = 400
	maxDataExponent   = 1000
	shortNumber       = 30

	schemaURL = "wake://filter/schema"
	dialect   = "https://json-schema.org/draft/2020-12/schema"
)

type schema struct {
	// err says why the schema did not compile. It then decides on nothing.
	err  error
	root *jsonschema.Schema
	// widths has the cost of each pattern for a byte of text.
	widths map[*regexp.Regexp]int
	bytes  int
}

func compileSchema(text []byte) (*schema, error) {
	if len(text) > maxSchemaBytes {
		return nil, fmt.Errorf("it is larger than %d bytes", maxSchemaBytes)
	}
	document := gjson.ParseBytes(text)
	if !document.IsObject() && !document.IsBool() {
		return nil, errors.New("it must be an object, true or false")
	}
	if err := errors.Join(checkNumbers(document, maxSchemaExponent), checkSelfContained(document)); err != nil {
		return nil, err
	}
	if hasNumber(document, isUnreadable) {
		return nil, errors.New("a zero in it has too long an exponent; write it as 0")
	}
	if measurePatterns(document, instructions) > maxInstructions {
		return nil, fmt.Errorf("its patterns compile to more than %d instructions, where x{n} counts n times", maxInstructions)
	}
	withRanges := measurePatterns(document, instructionsAndRanges)
	if withRanges > maxWithRanges {
		return nil, errors.New(`its patterns compile to too many instructions with a large class such as \p{L}`)
	}
	compiler := jsonschema.NewCompiler()
	compiler.Draft = jsonschema.Draft2020
	compiler.LoadURL = func(string) (io.ReadCloser, error) { return nil, errors.New("the hub fetches nothing") }
	for name := range jsonschema.Formats { // annotations in 2020-12, which the library asserts where there is no $schema
		compiler.Formats[name] = func(any) bool { return true }
	}
	s := &schema{widths: map[*regexp.Regexp]int{}, bytes: bytesPerByte*len(text) + bytesPerInstruction*withRanges}
	err := guarded(func() (err error) {
		if err = compiler.AddResource(schemaURL, bytes.NewReader(text)); err == nil {
			s.root, err = compiler.Compile(schemaURL)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	nodes := map[*jsonschema.Schema]bool{}
	reachable(s.root, nodes)
	for node := range nodes {
		// A reference by way of a default or a const can reach the library's metaschemas, which all schemas share.
		if !strings.HasPrefix(node.Location, s.root.Location) {
			return nil, errors.New("it refers to a metaschema, which is outside it")
		}
		s.tune(node)
	}
	if !s.fits(nil, baseSteps/10) {
		return nil, errors.New("its references loop or expand too far")
	}
	return s, nil
}

// isUnreadable is true of a zero whose exponent overflows. The library would ignore a keyword that has it.
func isUnreadable(number string) bool {
	_, ok := new(big.Rat).SetString(number)
	return !ok
}

// guarded turns a panic of the schema library, which some odd schemas cause, into an error.
func guarded(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("it cannot be used: %v", cause)
		}
	}()
	return call()
}

func (s *schema) judge(ctx context.Context, event Event, p *processor) (Verdict, error) {
	if s.err != nil {
		return Undecided, nil
	}
	data := decode(pointer("/data").find(event))
	if affordable, err := s.afford(ctx, data, baseSteps+stepsPerByte*len(event.JSON), p); err != nil {
		return No, err
	} else if !affordable {
		return Undecided, nil
	}
	var invalid *jsonschema.ValidationError
	switch err := guarded(func() error { return s.root.Validate(data) }); {
	case err == nil:
		return Yes, nil
	case errors.As(err, &invalid):
		return No, nil
	}
	return Undecided, nil
}

// afford waits for a place that fits the validation, and reports whether that takes at most so many steps.
func (s *schema) afford(ctx context.Context, data any, most int, p *processor) (bool, error) {
	for size, steps := range [...]int{light: lightSteps, medium: mediumSteps, heavy: most} {
		if err := p.take(ctx, load(size)); err != nil {
			return false, err
		}
		if s.fits(data, steps) {
			return true, nil
		}
	}
	return false, nil
}

func decode(v gjson.Result) any {
	switch {
	case v.Type == gjson.Number:
		if len(v.Raw) < shortNumber && !strings.ContainsAny(v.Raw, "eE") {
			return json.Number(v.Raw)
		}
		d := parseDecimal(v.Raw)
		d.exponent = max(-maxDataExponent, min(d.exponent, maxDataExponent))
		if len(d.digits) > maxDataExponent {
			d.digits = d.digits[:maxDataExponent] + "1"
		}
		return json.Number(d.String())
	case v.IsArray():
		items := make([]any, 0, v.Get("#").Int()) // growing a long list cannot be interrupted
		v.ForEach(func(_, item gjson.Result) bool { items = append(items, decode(item)); return true })
		return items
	case v.IsObject():
		members := map[string]any{}
		v.ForEach(func(name, item gjson.Result) bool { members[name.Str] = decode(item); return true })
		return members
	}
	return v.Value()
}
