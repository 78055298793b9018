package match

import (
	"context"
	"sync"
)

// maxCompiledBytes bounds the compiled schemas that the process keeps.
const maxCompiledBytes = 32 << 20

// schemas are kept apart from their filters, so that a filter which waits for its turn holds none.
var schemas = schemaCache{byText: map[string]*schema{}}

type schemaCache struct {
	mu     sync.Mutex
	byText map[string]*schema
	bytes  int
}

// get compiles a schema that it does not have, which is costly work. It fails only if ctx has ended.
func (c *schemaCache) get(ctx context.Context, text []byte, p *processor) (*schema, error) {
	c.mu.Lock()
	s := c.byText[string(text)]
	c.mu.Unlock()
	if s != nil {
		return s, nil
	}
	if err := p.take(ctx, medium); err != nil {
		return nil, err
	}
	s, err := compileSchema(text)
	if err != nil {
		s = &schema{err: err, bytes: 2 * len(text)}
	}
	c.keep(string(text), s)
	return s, nil
}

// keep makes room at random, but only among the schemas that are larger than most.
func (c *schemaCache) keep(text string, s *schema) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byText[text] != nil {
		return
	}
	for other, old := range c.byText {
		if c.bytes+s.bytes <= maxCompiledBytes {
			break
		}
		if old.bytes >= c.bytes/len(c.byText) {
			c.bytes -= old.bytes
			delete(c.byText, other)
		}
	}
	c.byText[text] = s
	c.bytes += s.bytes
}
