package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/userfile"
)

// standardOutput is the file name that means it.
const standardOutput = "-"

// outputFile is a path, and the flag that gave it.
type outputFile struct{ flag, path string }

// checkOutputs finds, before any work is done, a file that cannot be written or that would replace another or an input.
func checkOutputs(files []outputFile, inputs ...string) error {
	for i, f := range files {
		if j := slices.IndexFunc(files[:i], func(other outputFile) bool { return sameFile(f.path, other.path) }); j >= 0 {
			return fmt.Errorf("%s and %s both write to %s", files[j].flag, f.flag, f.path)
		}
		if f.path == standardOutput {
			continue
		}
		if slices.ContainsFunc(inputs, func(input string) bool { return input != "" && sameFile(f.path, input) }) {
			return fmt.Errorf("%s would replace %s, which this command reads", f.flag, f.path)
		}
		if strings.HasPrefix(f.path, "--") {
			return fmt.Errorf("%s needs a file name, and got %s", f.flag, f.path)
		}
		if err := writable(f.path); err != nil {
			return fmt.Errorf("%s: cannot write %s: %w", f.flag, f.path, err)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return infoA.Mode().IsRegular() && os.SameFile(infoA, infoB)
	}
	a, errA = filepath.Abs(a)
	b, errB = filepath.Abs(b)
	return errA == nil && errB == nil && a == b
}

// writable tries the nearest folder that exists, and leaves nothing behind.
func writable(path string) error {
	info, err := os.Stat(path)
	switch {
	case err == nil && info.IsDir(), os.IsPathSeparator(path[len(path)-1]):
		return errors.New("it is a folder")
	case err == nil && !info.Mode().IsRegular():
		return nil
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return errors.Unwrap(err)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir); err != nil && dir != filepath.Dir(dir) {
			continue
		}
		probe, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*")
		if err != nil {
			return fmt.Errorf("no file can be made in %s: %w", dir, errors.Unwrap(err))
		}
		return errors.Join(probe.Close(), os.Remove(probe.Name()))
	}
}

func writeOutput(cmd *cobra.Command, path string, data []byte) error {
	if path == standardOutput {
		_, err := cmd.OutOrStdout().Write(data)
		return err
	}
	return userfile.Write(path, data, 0o644)
}
