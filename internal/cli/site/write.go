package site

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/wakespec/wakespec/internal/userfile"
)

const (
	manifestFile     = ".wakespec-site.json"
	manifestFormat   = 1
	maxManifestBytes = 16 << 20
)

// manifest lists the files of a folder that a later build may replace or remove.
type manifest struct {
	Format int      `json:"format"`
	Files  []string `json:"files"`
}

// Write puts the site in dir, and removes what is left of an earlier one. It touches no other file.
func (f Files) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	earlier, err := readManifest(dir)
	if err != nil {
		return err
	}
	names := slices.Sorted(maps.Keys(f))
	for _, name := range names {
		if _, err := root.Lstat(name); err == nil && !slices.Contains(earlier, name) {
			return fmt.Errorf("%s was not written by this command; move it away first", filepath.Join(dir, name))
		}
	}
	// Both lists are kept meanwhile, so that a build which breaks off can be done again.
	if err := writeManifest(dir, slices.Concat(earlier, names)); err != nil {
		return err
	}
	for _, name := range earlier {
		if err := remove(root, name); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := root.MkdirAll(path.Dir(name), 0o755); err != nil {
			return err
		}
		if err := root.WriteFile(name, f[name], 0o644); err != nil {
			return err
		}
	}
	return writeManifest(dir, names)
}

// remove also takes the folders that the file leaves empty.
func remove(root *os.Root, name string) error {
	if err := root.Remove(name); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if info, err := root.Lstat(dir); err != nil || !info.IsDir() || root.Remove(dir) != nil {
			break
		}
	}
	return nil
}

func readManifest(dir string) ([]string, error) {
	name := filepath.Join(dir, manifestFile)
	data, err := userfile.Read(name, maxManifestBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var m manifest
	if err := json.Unmarshal(data, &m); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if m.Format != manifestFormat {
		return nil, fmt.Errorf("%s has the unknown format %d", name, m.Format)
	}
	if i := slices.IndexFunc(m.Files, func(file string) bool { return !fs.ValidPath(file) }); i >= 0 {
		return nil, fmt.Errorf("%s lists %q, which is no path inside the site", name, m.Files[i])
	}
	return m.Files, nil
}

func writeManifest(dir string, names []string) error {
	return userfile.WriteJSON(filepath.Join(dir, manifestFile), manifest{manifestFormat, names}, 0o644)
}
