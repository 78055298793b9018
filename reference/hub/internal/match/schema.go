package match

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"regexp"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"
	"github.com/tidwall/gjson"

	"github.com/wakespec/wakespec/reference/hub/internal/sized"
)

const (
	maxSchemaBytes = 16 << 10
	// A validation may take so many steps, and so many more for each byte of the event.
	baseSteps, stepsPerByte = 250_000, 3
	// A schema takes about so many bytes for each of its own, and for each instruction of its patterns.
	bytesPerByte, bytesPerInstruction = 150, 100
	// maxCompiledBytes bounds the compiled schemas that the process keeps.
	maxCompiledBytes = 32 << 20

	schemaURL = "wake://filter/schema"
	dialect   = "https://json-schema.org/draft/2020-12/schema"
)

type schema struct {
	// err says why the schema did not compile. It then decides on nothing.
	err      error
	root     *jsonschema.Schema
	keywords map[*jsonschema.Schema]*keywords
	// widths has the cost of each pattern for a byte of text.
	widths       map[*regexp.Regexp]int
	patternBytes int
}

// schemas are kept apart from their filters, so that a filter which waits for its turn holds none.
var schemas = sized.New[*schema](maxCompiledBytes)

// schemaOf compiles a schema that is not kept, which is costly work. It fails only if ctx has ended.
func schemaOf(ctx context.Context, text []byte, p *processor) (*schema, error) {
	if len(text) > maxSchemaBytes { // which is not worth keeping, and would push out many others
		return &schema{err: fmt.Errorf("it is larger than %d bytes", maxSchemaBytes)}, nil
	}
	if s, kept := schemas.Get(string(text)); kept {
		return s, nil
	}
	if err := p.take(ctx, medium); err != nil {
		return nil, err
	}
	if s, kept := schemas.Get(string(text)); kept { // another has compiled it while this one queued
		return s, nil
	}
	s, err := compileSchema(text)
	if err != nil {
		s = &schema{err: err}
	}
	return schemas.Keep(string(text), s, bytesPerByte*len(text)+s.patternBytes), nil
}

func compileSchema(text []byte) (*schema, error) {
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
	s := &schema{keywords: map[*jsonschema.Schema]*keywords{}, widths: map[*regexp.Regexp]int{},
		patternBytes: bytesPerInstruction * withRanges}
	err := guarded(func() (err error) {
		if err = compiler.AddResource(schemaURL, bytes.NewReader(text)); err == nil {
			s.root, err = compiler.Compile(schemaURL)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	s.prepare(s.root)
	for node := range s.keywords {
		// A reference by way of a default or a const can reach the library's metaschemas.
		if node.Location != "" && !strings.HasPrefix(node.Location, s.root.Location) {
			return nil, errors.New("it refers to a metaschema, which is outside it")
		}
	}
	_, err = s.validate(nil, baseSteps/10)
	return s, err
}

// isUnreadable is true of a zero whose exponent overflows. The library would ignore a keyword that has it.
func isUnreadable(number string) bool {
	_, ok := new(big.Rat).SetString(number)
	return !ok
}

// guarded turns a panic into an error: that of a validation which gives up, or of the library on an odd schema.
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
	most := baseSteps + stepsPerByte*len(event.JSON)
	// Work that outgrows its place begins again in the next.
	for size, steps := range [...]int{light: lightSteps, medium: mediumSteps, heavy: most} {
		if err := p.take(ctx, load(size)); err != nil {
			return No, err
		}
		switch holds, err := s.validate(data, steps); {
		case err != nil:
		case holds:
			return Yes, nil
		default:
			return No, nil
		}
	}
	return Undecided, nil
}
