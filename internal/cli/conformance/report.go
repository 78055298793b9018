package conformance

import (
	"bytes"
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/display"
	"github.com/wakespec/wakespec/internal/cli/publish"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite/report"
)

// refuseReport gives exit status 1 to a report that was read and found wanting.
func refuseReport(cmd *cobra.Command, err error) error {
	if errors.Is(err, publish.ErrUnreadable) {
		return err
	}
	fmt.Fprintln(cmd.ErrOrStderr(), "conformance:", textsafe.Lines(err.Error()))
	return failed
}

// openConcluded reads a report and works out its verdicts again, so that an edited one is shown as its checks have it.
func openConcluded(cmd *cobra.Command, path string) (*report.Report, error) {
	f, err := publish.Open(path)
	if err != nil {
		return nil, err
	}
	stated := f.Report.Summary()
	f.Report.Conclude()
	if f.Report.Summary() != stated {
		fmt.Fprintf(cmd.ErrOrStderr(),
			"warning: the verdicts in %s do not follow from its checks; using those that do\n", textsafe.Line(path))
	}
	return f.Report, nil
}

// openVerified returns a report that verifies and, where the command was given --key, the key that signed it.
func openVerified(cmd *cobra.Command, path, keyPath string) (r *report.Report, signer string, err error) {
	var keys []ed25519.PublicKey
	if cmd.Flags().Changed("key") { // an empty value must not turn the check off
		if keys, err = publish.ReadPublicKeys(keyPath); err != nil {
			return nil, "", err
		}
	}
	f, err := publish.Open(path)
	if err != nil {
		return nil, "", refuseReport(cmd, err)
	}
	if keys != nil {
		if signer, err = f.SignedBy(cmd.Context(), keys); err != nil {
			return nil, "", refuseReport(cmd, err)
		}
	}
	if err := f.Report.Verify(); err != nil {
		return nil, "", refuseReport(cmd, fmt.Errorf("%s: %w", f.Path, err))
	}
	return f.Report, signer, nil
}

func reportRenderCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "render FILE", Args: cobra.ExactArgs(1)}
	out := addFormatFlags(cmd)
	keyPath := cmd.Flags().String("key", "",
		"require a signature by the Ed25519 public key in `FILE`, and show the signer on the --html page")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(out.files()) == 0 {
			out.markdown = standardOutput
		}
		if err := out.open(args[0], *keyPath); err != nil {
			return err
		}
		var r *report.Report
		var err error
		if cmd.Flags().Changed("key") {
			r, out.page.Signer, err = openVerified(cmd, args[0], *keyPath)
		} else {
			r, err = openConcluded(cmd, args[0])
		}
		if err != nil {
			return err
		}
		return out.write(cmd, r, out.baseline.Judge(r, suiteCheckIDs()))
	}
	return cmd
}

func reportDiffCommand() *cobra.Command {
	return &cobra.Command{
		Use:  "diff OLD NEW",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			before, err := openConcluded(cmd, args[0])
			if err != nil {
				return err
			}
			after, err := openConcluded(cmd, args[1])
			if err != nil {
				return err
			}
			d := display.Compare(before, after)
			if d.Shared == 0 {
				return fmt.Errorf("%s and %s have no check in common", args[0], args[1])
			}
			d.Print(cmd.OutOrStdout())
			if d.Regressed() {
				return failed
			}
			return nil
		},
	}
}

func reportVerifyCommand() *cobra.Command {
	var keyPath string
	cmd := &cobra.Command{
		Use:  "verify FILE",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, signer, err := openVerified(cmd, args[0], keyPath)
			if err != nil {
				return err
			}
			signature := "No signature was checked; --key does that."
			if signer != "" {
				signature = "Signed by " + signer + "."
			}
			fmt.Fprintf(cmd.OutOrStdout(),
				"%s verifies: %d checks of suite %s and spec %s, and verdicts that follow from them.\n%s, %s: %s\n%s\n",
				textsafe.Line(args[0]), len(r.Checks), r.SuiteVersion, r.Spec.Version,
				display.Implementation(r), r.Date.UTC().Format(time.DateOnly), r.Summary(), signature)
			return nil
		},
	}
	cmd.Flags().StringVar(&keyPath, "key", "",
		"require a signature by the Ed25519 public key in `FILE` (PEM, or ssh-ed25519 lines)")
	return cmd
}

func reportSignCommand() *cobra.Command {
	var keyPath, outPath string
	cmd := &cobra.Command{
		Use:  "sign FILE --key FILE",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if keyPath == "" {
				return errors.New("give --key, an Ed25519 private key; make one with: " +
					"openssl genpkey -algorithm ed25519 -out key.pem")
			}
			outPath = cmp.Or(outPath, publish.EnvelopePath(args[0]))
			if err := checkOutputs([]outputFile{{flag: "--out", path: outPath}}, args[0], keyPath); err != nil {
				return err
			}
			key, err := publish.ReadPrivateKey(keyPath)
			if err != nil {
				return err
			}
			f, err := publish.Open(args[0])
			if err != nil {
				return refuseReport(cmd, err)
			}
			if err := f.Report.Verify(); err != nil {
				return refuseReport(cmd, fmt.Errorf("%s is not signed, because %w", f.Path, err))
			}
			envelope, err := publish.Sign(cmd.Context(), f.Bytes, key)
			if err != nil {
				return err
			}
			if err := writeOutput(cmd, outPath, envelope); err != nil || outPath == standardOutput {
				return err
			}
			signer, err := publish.Fingerprint(key.Public())
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s, signed by %s.\n", textsafe.Line(outPath), signer)
			return err
		},
	}
	cmd.Flags().StringVar(&keyPath, "key", "", "the Ed25519 private key's `FILE`, from openssl or ssh-keygen")
	cmd.Flags().StringVarP(&outPath, "out", "o", "", "write the envelope to `FILE` instead")
	return cmd
}

func reportIndexCommand() *cobra.Command {
	var checkOnly bool
	cmd := &cobra.Command{
		Use:  "index DIR",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			index, err := publish.Index(args[0])
			if err != nil {
				return refuseReport(cmd, err)
			}
			path := filepath.Join(args[0], publish.IndexFile)
			old, err := userfile.Read(path, report.MaxBytes)
			switch {
			case err != nil && !errors.Is(err, os.ErrNotExist):
				return err
			case bytes.Equal(bytes.ReplaceAll(old, []byte("\r\n"), []byte("\n")), index):
				fmt.Fprintf(cmd.OutOrStdout(), "%s is current.\n", textsafe.Line(path))
				return nil
			case checkOnly:
				return refuseReport(cmd, fmt.Errorf("%s is out of date; run this without --check", path))
			case len(old) > 0 && !bytes.Contains(old, []byte(publish.IndexMark)):
				return fmt.Errorf("%s was not written by this command; move it away first", path)
			}
			if err := writeOutput(cmd, path, index); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s.\n", textsafe.Line(path))
			return nil
		},
	}
	cmd.Flags().BoolVar(&checkOnly, "check", false, "write nothing, and exit with status 1 if README.md is out of date")
	return cmd
}
