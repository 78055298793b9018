// Package hubserver runs the reference hub as a service: with a store, TLS, metrics, a log and a clean stop.
package hubserver

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/cli/operator"
	"github.com/wakespec/wakespec/internal/cli/references"
	"github.com/wakespec/wakespec/reference/client"
	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/reference/sqlstore"
)

// ballastBytes keep Go from collecting a small, busy heap many times a second. Never touched, they take no memory.
const ballastBytes = 16 << 20

// Options are the flags of `wake hub`, by which the errors name them.
type Options struct {
	Config                hub.Config
	Listen, MetricsListen string
	DB                    string
	MaxMemory             int64
	TLSCert, TLSKey       string
	LogFormat, LogLevel   string
	Faults                []string
}

// Run serves until ctx ends. It prints the hub's URL on stdout, and logs to stderr.
func (o *Options) Run(ctx context.Context, stdout, stderr io.Writer) (err error) {
	defer runtime.KeepAlive(make([]byte, ballastBytes))
	config := o.Config
	if config.Logger, err = newLogger(stderr, o.LogFormat, o.LogLevel); err != nil {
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
	if o.TLSCert != "" {
		certificate := &renewedCertificate{certFile: o.TLSCert, keyFile: o.TLSKey}
		if err := certificate.load(); err != nil {
			return fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		server.TLSConfig = &tls.Config{GetCertificate: certificate.current, MinVersion: tls.VersionTLS12}
	}
	listener, err := Listen(o.Listen, config.Open)
	if err != nil {
		return err
	}
	defer listener.Close()
	localURL := LocalURL(listener, server.TLSConfig != nil)

	closeStore, err := openStore(ctx, o.DB, o.MaxMemory, &config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, closeStore()) }()
	tokenFile, err := chooseToken(&config, localURL)
	if err != nil {
		return err
	}
	if tokenFile != "" && strings.HasSuffix(o.Listen, ":0") {
		defer os.Remove(tokenFile) // a token for a random port is of no use after this run
	}

	monitor := newMonitor(&config)
	h, path, err := references.NewHub(config, o.Faults...)
	if err != nil {
		return err
	}
	defer h.Close()
	monitor.addCensus(ctx, h, path)
	if len(o.Faults) > 0 {
		config.Logger.Warn("this hub is a fake for tests", "fault", o.Faults)
	}
	server.Handler = underPublicPath(config.PublicURL, monitor.around(h))
	if o.MetricsListen != "" {
		stopMetrics, err := monitor.serveMetrics(o.MetricsListen)
		if err != nil {
			return err
		}
		defer stopMetrics()
	}

	fmt.Fprintln(stdout, "listening on", localURL+path)
	err = Serve(ctx, server, listener, func() {
		config.Logger.Info("shutting down")
		h.Close()
	})
	if err != nil && ctx.Err() != nil {
		return server.Close() // the requests that outlasted the grace are cut off
	}
	return err
}

// chooseToken checks the operator's token or, if none was given, uses the saved one and returns its file.
func chooseToken(config *hub.Config, localURL string) (file string, err error) {
	switch {
	case config.Open:
		return "", nil
	case config.OperatorToken != "":
		_, err := client.New(localURL, config.OperatorToken)
		return "", err
	}
	if config.OperatorToken, file, err = operator.Ensure(localURL); err != nil {
		return "", err
	}
	config.Logger.Info("the operator token is saved", "file", file)
	return file, nil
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

// openStore opens the store that --db names, puts it into the configuration, and returns what closes it.
func openStore(ctx context.Context, db string, maxMemory int64, config *hub.Config) (func() error, error) {
	if inMemory(db) {
		config.Store = hub.NewMemoryStore(maxMemory)
		return func() error { return nil }, nil
	}
	location, err := Database(db)
	if err != nil {
		return nil, err
	}
	if db == "" {
		config.Logger.Info("keeping events in SQLite", "file", location)
	}
	store, err := sqlstore.Open(ctx, location, sqlstore.Options{TestClock: config.TestClock, Logger: config.Logger})
	if err != nil {
		return nil, err
	}
	config.Store, config.Clock, config.Durable = store, store, true
	return store.Close, nil
}

func inMemory(db string) bool { return db == "memory" || db == ":memory:" }

// Database returns the location of the database that a --db names.
func Database(db string) (string, error) {
	switch {
	case inMemory(db):
		return "", errors.New("a hub in memory has no database")
	case db != "":
		return db, nil
	}
	file, err := defaultDatabase()
	if err != nil {
		return "", fmt.Errorf("%w; name a file with --db", err)
	}
	return file, nil
}

// defaultDatabase is a file in the user's data folder.
func defaultDatabase() (string, error) {
	folder := os.Getenv("XDG_DATA_HOME")
	if !filepath.IsAbs(folder) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		switch runtime.GOOS {
		case "darwin":
			folder = filepath.Join(home, "Library", "Application Support")
		case "windows":
			folder = filepath.Join(home, "AppData", "Local")
		default:
			folder = filepath.Join(home, ".local", "share")
		}
	}
	return filepath.Join(folder, "wake", "hub.db"), nil
}
