package conformance

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/internal/cli/site"
	"github.com/wakespec/wakespec/internal/textsafe"
)

func siteCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "site [REPORTS] --out DIR", Args: cobra.MaximumNArgs(1)}
	out := cmd.Flags().StringP("out", "o", "", "write the site to the folder `DIR`")
	keyPaths := cmd.Flags().StringArray("key", nil,
		"trust the Ed25519 public keys in `FILE`, and show what they signed; may be repeated")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var reports []publish.Published
		switch {
		case *out == "" || *out == standardOutput:
			return errors.New("give --out DIR, the folder to write the site to")
		case len(args) == 0 && len(*keyPaths) > 0:
			return errors.New("--key needs a folder of reports")
		case len(args) > 0 && within(*out, args[0]):
			return fmt.Errorf("--out is inside %s, which holds only reports", args[0])
		case len(args) > 0:
			if reports, err = readPublished(cmd, args[0], *keyPaths); err != nil {
				return err
			}
		}
		files, err := site.Build(reports)
		if err != nil {
			return err
		}
		if err := files.Write(*out); err != nil {
			return fmt.Errorf("--out: %w", err)
		}
		fmt.Fprintf(cmd.OutOrStdout(), "Wrote the standard and %s. Open %s.\n",
			counted(len(reports), "report"), textsafe.Line(filepath.Join(*out, "index.html")))
		return nil
	}
	return cmd
}

func readPublished(cmd *cobra.Command, dir string, keyPaths []string) ([]publish.Published, error) {
	var trusted []ed25519.PublicKey
	for _, path := range keyPaths {
		keys, err := publish.ReadPublicKeys(path)
		if err != nil {
			return nil, err
		}
		trusted = append(trusted, keys...)
	}
	reports, err := publish.ReadFolder(cmd.Context(), dir, trusted)
	if err != nil {
		return nil, refuseReport(cmd, err)
	}
	for _, p := range reports {
		if p.Envelope != nil && p.Signer == "" {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: no --key verifies the signature in %s, so no signer is shown\n",
				textsafe.Line(filepath.Join(dir, p.Dir)))
		}
	}
	return reports, nil
}

// within reports whether path is the folder or lies under it.
func within(path, folder string) bool {
	path, _ = filepath.Abs(path) // without a working folder, writing fails too
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if sameFolder(path, folder) {
			return true
		}
	}
	return false
}

func sameFolder(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
