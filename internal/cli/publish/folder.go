package publish

import (
	"context"
	"crypto/ed25519"
	"encoding/json"
	"path"

	"github.com/wakespec/wakespec/suite/report"
)

// Published is a report that verifies, from a folder of reports.
type Published struct {
	*report.Report
	// Dir is <spec version>/<implementation>/<version>, and Folder is the middle of that.
	Dir, Folder string
	// Bytes are those of the report. Envelope is the report with its signatures, good or not, or nil.
	Bytes, Envelope []byte
	// Signer is the fingerprint of the trusted key that signed the report, or empty.
	Signer string
}

// ReadFolder verifies every report under dir, as Index does, and tries each signature with the trusted keys.
func ReadFolder(ctx context.Context, dir string, trusted []ed25519.PublicKey) ([]Published, error) {
	entries, err := readEntries(dir, (*report.Report).Verify)
	if err != nil {
		return nil, err
	}
	var all []Published
	for _, e := range entries {
		p := Published{Report: e.Report, Dir: path.Dir(e.path), Folder: e.folder(), Bytes: e.file.Bytes}
		signature, err := e.file.signature()
		if err != nil {
			return nil, err
		}
		if signature != nil {
			p.Signer, _ = signature.signedBy(ctx, trusted) // somebody else's signature leaves the report sound
			if p.Envelope, err = json.MarshalIndent(signature.Envelope, "", "  "); err != nil {
				return nil, err
			}
		}
		all = append(all, p)
	}
	return all, nil
}

// InOwnFolder reports whether the implementation's name is that of its folder.
func (p Published) InOwnFolder() bool { return slug(p.Implementation.Name) == slug(p.Folder) }
