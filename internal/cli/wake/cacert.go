package wake

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	caCertVariable = "WAKE_CA_CERT"
	maxCACertBytes = 1 << 20
)

// withCACert adds --ca-cert to cmd and its subcommands, which have to make their client with newClient.
func (f *hubFlags) withCACert(cmd *cobra.Command) *hubFlags {
	cmd.PersistentFlags().StringVar(&f.caCert, "ca-cert", "",
		"for the hub, also trust the CA in this PEM `file` (default $"+caCertVariable+")")
	return f
}

// newClient returns a client that trusts the user's CA beside the system's.
func (f *hubFlags) newClient(hubURL, token string) (*client.Client, error) {
	c, err := client.New(hubURL, token)
	path := flagOrEnv(f.caCert, caCertVariable)
	if err != nil || path == "" {
		return c, err
	}
	certificates, err := userfile.Read(path, maxCACertBytes)
	if err != nil {
		return nil, fmt.Errorf("--ca-cert: %w", err)
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("--ca-cert: %s holds no PEM certificate", path)
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	c.Transport = transport
	return c, nil
}

// passOnCACert lets a `wake` inside a run reach the same hub, from any folder.
func (f *hubFlags) passOnCACert() error {
	path := flagOrEnv(f.caCert, caCertVariable)
	if path == "" {
		return nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return fmt.Errorf("--ca-cert: %w", err)
	}
	return os.Setenv(caCertVariable, path)
}

// adviseCACert adds the remedy to the error of a hub with a private CA.
func adviseCACert(err error) error {
	if _, unknown := errors.AsType[x509.UnknownAuthorityError](err); unknown {
		return fmt.Errorf("%w\nGive a private CA with --ca-cert or %s", err, caCertVariable)
	}
	return err
}
