package bridge

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// Size alone does not bound what a feed costs: gofeed recurses, and spends hundreds of bytes on an empty element.
const (
	maxFeedEntries = 50_000
	maxFeedDepth   = 1000
	maxFeedMarkup  = 1_000_000 // elements and attributes
	maxTagBytes    = 4 << 20   // a tag's attributes are all in memory before they can be counted

	// gofeed copies xml:base into each link below it, and an element's text again for each piece that it adds.
	// So many bytes of each count as one more element.
	baseBytesPerElement = 256
	textBytesPerElement = 4096
)

var errTooManyEntries = fmt.Errorf("the feed has more than the limit of %d entries", maxFeedEntries)

// An xmlOutline is what one pass over a feed finds, before gofeed reads it.
type xmlOutline struct {
	root string   // the name of the outermost element, in lower case
	ids  []string // for each entry: its rdf:about in RSS 1.0, its id in Atom if xml:base applies

	open            []openElement
	entries, markup int
}

type openElement struct {
	name, space          string
	baseBytes, textBytes int
}

// outlineXML refuses a feed that was cut short or is past a limit.
func outlineXML(text string) (xmlOutline, error) {
	var o xmlOutline
	input := &io.LimitedReader{R: strings.NewReader(text)}
	decoder := xml.NewDecoder(input)
	decoder.Strict = false
	for o.root == "" || len(o.open) > 0 { // no further, because servers append all sorts of things
		input.N = math.MaxInt64
		if rest := text[decoder.InputOffset():]; strings.HasPrefix(rest, "<") && !strings.HasPrefix(rest, "<!") {
			input.N = maxTagBytes
		}
		token, err := decoder.Token()
		switch {
		case err != nil && input.N == 0:
			return o, fmt.Errorf("the feed has a tag larger than the limit of %d MiB", maxTagBytes>>20)
		case errors.Is(err, io.EOF):
			return o, nil
		case err != nil:
			return o, fmt.Errorf("the answer is no well-formed feed: %w", err)
		}
		switch token := token.(type) {
		case xml.StartElement:
			o.start(token)
		case xml.CharData:
			o.text(token)
		case xml.EndElement:
			o.open = o.open[:len(o.open)-1]
		}
		if err := o.checkLimits(); err != nil {
			return o, err
		}
	}
	return o, nil
}

func (o *xmlOutline) start(tag xml.StartElement) {
	element := openElement{name: strings.ToLower(tag.Name.Local), space: tag.Name.Space, baseBytes: baseBytes(tag)}
	depth := len(o.open)
	if depth == 0 {
		o.root = element.name
	} else {
		element.baseBytes += o.open[depth-1].baseBytes
	}
	if o.amongEntries() && (element.name == "item" || element.name == "entry") {
		o.entries++
	}
	if depth == 1 && (o.root == "rdf" && element.name == "item" || o.root == "feed" && element.name == "entry") {
		o.ids = append(o.ids, about(tag))
	}
	o.markup += (1 + len(tag.Attr)) * element.weight()
	o.open = append(o.open, element)
}

func (o *xmlOutline) text(piece xml.CharData) {
	if len(o.open) == 0 || o.amongEntries() {
		return
	}
	element := &o.open[len(o.open)-1]
	if element.baseBytes > 0 && o.inAtomID() {
		o.ids[len(o.ids)-1] = string(piece)
	}
	o.markup += element.textBytes / textBytesPerElement
	element.textBytes += len(piece)
	if element.name == "keywords" { // gofeed makes a list of those of iTunes
		o.markup += bytes.Count(piece, []byte(","))
	}
	if element.baseBytes > 0 { // gofeed parses such text as HTML, to resolve its links
		o.markup += bytes.Count(piece, []byte("<")) * element.weight()
	}
}

func (e openElement) weight() int { return 1 + e.baseBytes/baseBytesPerElement }

// amongEntries reports whether the innermost open element is one that lists entries.
func (o *xmlOutline) amongEntries() bool {
	return len(o.open) == 1 || len(o.open) == 2 && o.open[1].name == "channel"
}

func (o *xmlOutline) inAtomID() bool {
	if o.root != "feed" || len(o.open) != 3 {
		return false
	}
	parent, element := o.open[1], o.open[2]
	return parent.name == "entry" && element.name == "id" && element.space == parent.space
}

func (o *xmlOutline) checkLimits() error {
	switch {
	case len(o.open) > maxFeedDepth:
		return fmt.Errorf("the feed nests deeper than the limit of %d elements", maxFeedDepth)
	case o.entries > maxFeedEntries:
		return errTooManyEntries
	case o.markup > maxFeedMarkup:
		return fmt.Errorf("the feed has more markup than the limit of %d elements and attributes", maxFeedMarkup)
	}
	return nil
}

func baseBytes(tag xml.StartElement) (size int) {
	for _, a := range tag.Attr {
		if a.Name.Local == "base" {
			size += len(a.Value)
		}
	}
	return size
}

func about(tag xml.StartElement) string {
	for _, a := range tag.Attr {
		if a.Name.Local == "about" {
			return a.Value
		}
	}
	return ""
}
