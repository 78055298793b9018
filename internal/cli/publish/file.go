package publish

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite/report"
)

// maxFileBytes allows for the largest report in base64.
const maxFileBytes = report.MaxBytes / 2 * 3

// ErrUnreadable marks a file that could not be read at all, as opposed to one that was read and refused.
var ErrUnreadable = errors.New("cannot read the report")

// File is a report on disk, bare or in an envelope.
type File struct {
	Path   string
	Report *report.Report
	// Bytes are those of the report alone, exactly as they are stored or signed.
	Bytes    []byte
	envelope *envelope
}

// Open reads a report or its envelope. It checks the schema, but neither the content nor a signature.
func Open(path string) (*File, error) {
	f, err := read(path)
	if err != nil {
		return nil, err
	}
	if f.Report, err = report.Parse(f.Bytes); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func read(path string) (*File, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	defer source.Close()
	f := &File{Path: path}
	if f.Bytes, err = io.ReadAll(io.LimitReader(source, maxFileBytes+1)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	if len(f.Bytes) > maxFileBytes {
		return nil, fmt.Errorf("%s: it is larger than the limit of %d bytes", path, report.MaxBytes)
	}
	text, err := userfile.Decode(f.Bytes)
	if err == nil {
		f.envelope, err = openEnvelope(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if f.envelope != nil {
		f.Bytes = f.envelope.report
	}
	return f, nil
}

// SignedBy returns the fingerprint of the key, among those given, that signed the report.
// The signature of a bare report is looked for at its EnvelopePath.
func (f *File) SignedBy(ctx context.Context, keys []ed25519.PublicKey) (string, error) {
	e, err := f.signature()
	if err != nil {
		return "", err
	}
	if e == nil {
		return "", fmt.Errorf("%s is not signed: there is no %s", f.Path, EnvelopePath(f.Path))
	}
	signer, err := e.signedBy(ctx, keys)
	if err != nil {
		return "", fmt.Errorf("%s: %w", f.Path, err)
	}
	return signer, nil
}

// signature returns the envelope that holds exactly this report, or nil where there is none.
func (f *File) signature() (*envelope, error) {
	if f.envelope != nil {
		return f.envelope, nil
	}
	beside, err := read(EnvelopePath(f.Path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case beside.envelope == nil:
		return nil, fmt.Errorf("%s is not a DSSE envelope", beside.Path)
	}
	if err := beside.envelope.holds(f.Bytes); err != nil {
		return nil, fmt.Errorf("%s differs from %s: %w", f.Path, beside.Path, err)
	}
	return beside.envelope, nil
}
