package wake

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
)

// shutdownGrace is how long requests in progress get to finish.
const shutdownGrace = 10 * time.Second

type hubOptions struct {
	config                   hub.Config
	listen, metricsListen    string
	db                       string
	maxMemory, maxEventBytes byteSize
	retention, maxWait       longDuration
	tlsCert, tlsKey          string
	logFormat, logLevel      string
	faults                   []string
}

func hubCommand() *cobra.Command {
	o := &hubOptions{maxMemory: hub.DefaultMemoryBytes, maxEventBytes: 1 << 20, maxWait: longDuration(2 * time.Minute)}
	cmd := &cobra.Command{
		Use:   "hub",
		Short: "Run a hub",
		Long: `Run a hub. It prints "listening on <URL>" when it is ready.

Without --token or --open it makes an operator token and saves it in your configuration
folder, where the other wake commands on this machine find it.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("token") && strings.TrimSpace(o.config.OperatorToken) == "" {
				return errors.New("--token is empty")
			}
			if listed, err := o.settleFaults(cmd); listed || err != nil {
				return err
			}
			defer runtime.KeepAlive(make([]byte, ballastBytes))
			return o.run(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	f := cmd.Flags()
	f.StringVar(&o.listen, "listen", defaultListen, "`address` to listen on; port 0 picks a free one")
	f.StringVar(&o.db, "db", "", "the `store`: a SQLite file, a postgres:// URL, or memory (default $WAKE_DB, or hub.db in your data folder)")
	f.StringVar(&o.config.OperatorToken, "token", "", "the operator's `token` (default $WAKE_OPERATOR_TOKEN, or a saved one)")
	f.BoolVar(&o.config.Open, "open", false, "ask for no token; loopback only")
	f.BoolVar(&o.config.TestClock, "test-clock", false, "let the operator move the clock forward; for tests only")
	f.BoolVar(&o.config.AllowPrivateTargets, "allow-private-targets", false, "allow pushes by plain HTTP, and to loopback and private addresses")
	f.StringVar(&o.config.PublicURL, "public-url", "", "the base `URL` by which clients reach the hub, if a proxy stands between")
	f.Var(&o.retention, "retention", "drop events of this age, 8d or more, unless they are pending (default: keep all)")
	f.Var(&o.maxMemory, "max-memory", "what --db memory holds before it answers 507")
	f.Var(&o.maxEventBytes, "max-event-bytes", "the largest event")
	f.Var(&o.maxWait, "max-wait", "the longest wait")
	f.Float64Var(&o.config.EmitRate, "emit-rate", 0, "events a second that each emitter key may send (default: no limit)")
	f.StringVar(&o.tlsCert, "tls-cert", "", "serve HTTPS with this PEM certificate `file`")
	f.StringVar(&o.tlsKey, "tls-key", "", "the PEM `file` with the certificate's key")
	f.StringVar(&o.metricsListen, "metrics-listen", "", "also serve /metrics, with no token, on this `address`")
	f.StringVar(&o.logFormat, "log-format", "text", "text or json")
	f.StringVar(&o.logLevel, "log-level", "info", "debug (each request), info, warn or error")
	f.StringSliceVar(&o.faults, "fault", nil, "serve the broken or odd hub of this `name`, as a fake for testing clients; list shows the names")
	cmd.MarkFlagsMutuallyExclusive("token", "open")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func (o *hubOptions) run(ctx context.Context, stdout, stderr io.Writer) (err error) {
	config := o.config
	config.Retention, config.MaxWait, config.MaxEventBytes = time.Duration(o.retention), time.Duration(o.maxWait), int64(o.maxEventBytes)
	if config.Logger, err = newLogger(stderr, o.logFormat, o.logLevel); err != nil {
		return err
	}
	server := &http.Server{
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute,
		WriteTimeout:      config.MaxWait + 2*time.Minute,
		IdleTimeout:       5 * time.Minute,
		MaxHeaderBytes:    128 << 10,
		ErrorLog:          slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
	if o.tlsCert != "" {
		certificate, err := loadCertificate(o.tlsCert, o.tlsKey)
		if err != nil {
			return err
		}
		server.TLSConfig = &tls.Config{GetCertificate: certificate.current, MinVersion: tls.VersionTLS12}
	}
	listener, err := listenFor(o.listen, config.Open)
	if err != nil {
		return err
	}
	defer listener.Close()
	localURL := reachableURL(listener, server.TLSConfig != nil)

	closeStore, err := openStore(ctx, flagOrEnv(o.db, "WAKE_DB"), int64(o.maxMemory), &config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStore()) }()
	forgetToken, err := o.chooseToken(&config, localURL)
	if err != nil {
		return err
	}
	defer forgetToken()

	monitor := newMonitor(&config)
	h, path, err := o.newHub(config)
	if err != nil {
		return err
	}
	defer h.Close()
	server.Handler = underPublicPath(config.PublicURL, monitor.around(h))
	if o.metricsListen != "" {
		stopMetrics, err := monitor.serveMetrics(o.metricsListen)
		if err != nil {
			return err
		}
		defer stopMetrics()
	}

	failed := make(chan error, 1)
	go func() {
		if server.TLSConfig != nil {
			failed <- server.ServeTLS(listener, "", "")
		} else {
			failed <- server.Serve(listener)
		}
	}()
	fmt.Fprintln(stdout, "listening on", localURL+path)
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	config.Logger.Info("shutting down")
	h.Close()
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if server.Shutdown(grace) != nil {
		return server.Close()
	}
	return nil
}

// chooseToken settles the operator's token. One that was made for a random port is of no use after this run.
func (o *hubOptions) chooseToken(config *hub.Config, localURL string) (forget func(), err error) {
	forget = func() {}
	if config.Open {
		return forget, nil
	}
	config.OperatorToken = flagOrEnv(config.OperatorToken, "WAKE_OPERATOR_TOKEN")
	if config.OperatorToken != "" {
		_, err := client.New(localURL, config.OperatorToken)
		return forget, err
	}
	token, path, err := ensureOperator(localURL)
	if err != nil {
		return forget, err
	}
	config.OperatorToken = token
	config.Logger.Info("the operator token is saved", "file", path)
	if strings.HasSuffix(o.listen, ":0") {
		forget = func() { os.Remove(path) }
	}
	return forget, nil
}

func listenFor(address string, open bool) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil || address == "" {
		return nil, fmt.Errorf("--listen %q is not an address such as %s", address, defaultListen)
	}
	if open && !resolved.IP.IsLoopback() {
		return nil, fmt.Errorf("an open hub listens on loopback only, not on %s; drop --open to use tokens", address)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return listener, nil
}

// reachableURL is the listener's URL for a client on this machine.
func reachableURL(listener net.Listener, secure bool) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// underPublicPath serves with and without the path of the public URL, since some proxies strip it and some do not.
func underPublicPath(publicURL string, next http.Handler) http.Handler {
	public, err := url.Parse(strings.TrimRight(publicURL, "/"))
	if err != nil || public.Path == "" {
		return next
	}
	stripped := http.StripPrefix(public.Path, next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, public.Path+"/") {
			stripped.ServeHTTP(w, r)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func newLogger(out io.Writer, format, level string) (*slog.Logger, error) {
	var least slog.Level
	if err := least.UnmarshalText([]byte(level)); err != nil {
		return nil, fmt.Errorf("--log-level %q is none of debug, info, warn and error", level)
	}
	switch options := (&slog.HandlerOptions{Level: least}); format {
	case "text":
		return slog.New(slog.NewTextHandler(out, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(out, options)), nil
	}
	return nil, fmt.Errorf("--log-format %q is neither text nor json", format)
}
