// Package pgtest runs a real PostgreSQL server for the tests of one package.
package pgtest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

var (
	errNotInstalled = errors.New("PostgreSQL's initdb is not on PATH or in /usr/lib/postgresql")

	shared    server
	start     = sync.OnceValue(shared.start)
	databases atomic.Int64
)

type server struct {
	bin, folder, address string
	process              *exec.Cmd
	exited               chan struct{}
}

// Database returns the URL of a new, empty database, on a server with wal_level=logical that the first call starts.
// Without PostgreSQL it skips the test, or fails it if CI is set. TestMain has to call Stop.
func Database(t testing.TB) string {
	t.Helper()
	require(t, start())
	name := fmt.Sprintf("test%d", databases.Add(1))
	Exec(t, shared.url("postgres"), "CREATE DATABASE "+name)
	return shared.url(name)
}

func require(t testing.TB, err error) {
	t.Helper()
	if errors.Is(err, errNotInstalled) && os.Getenv("CI") == "" {
		t.Skipf("%v; install it to run this test", err)
	} else if err != nil {
		t.Fatal(err)
	}
}

// Program returns the path of one of PostgreSQL's programs, once Database has been called.
func Program(name string) string { return filepath.Join(shared.bin, name) }

// Exec runs statements in the database at url.
func Exec(t testing.TB, url, statements string) {
	t.Helper()
	if err := execute(url, statements); err != nil {
		t.Fatal(err)
	}
}

func execute(url, statements string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, statements)
	return err
}

// Stop ends the server, if one was started, and removes its files.
func Stop() { shared.stop() }

func (s *server) stop() {
	if s.process != nil {
		if s.process.Process.Signal(immediateShutdown) != nil {
			_ = s.process.Process.Kill()
		}
		<-s.exited
	}
	if s.folder != "" {
		os.RemoveAll(s.folder)
	}
}

func (s *server) url(database string) string {
	return "postgres://wake@" + s.address + "/" + database + "?sslmode=disable"
}

func (s *server) start() (err error) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if onPath, err := exec.LookPath("initdb"); err == nil {
		found = append(found, onPath)
	}
	if len(found) == 0 {
		return errNotInstalled
	}
	program, err := filepath.EvalSymlinks(found[len(found)-1])
	if err != nil {
		return err
	}
	s.bin = filepath.Dir(program)
	if s.folder, err = os.MkdirTemp("", "wake-pgtest-"); err != nil {
		return err
	}
	initdb, err := s.command("initdb", "-D", "data", "-U", "wake", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
	if err != nil {
		return err
	}
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return s.serve()
}

// serve tries several ports: PostgreSQL cannot pick its own, and another process may take the one that we picked.
func (s *server) serve() (err error) {
	for range 5 {
		if err = s.serveOnce(); err == nil {
			break
		}
	}
	return err
}

func (s *server) serveOnce() error {
	probe, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	probe.Close()
	s.address = probe.Addr().String()
	postgres, err := s.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(probe.Addr().(*net.TCPAddr).Port),
		"-k", "", "-c", "fsync=off", "-c", "wal_level=logical", "-c", "max_connections=300", "-c", "shared_buffers=64MB")
	if err != nil {
		return err
	}
	log, err := os.Create(filepath.Join(s.folder, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	postgres.Stdout, postgres.Stderr = log, log
	if err := postgres.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.exited = postgres, exited
	go func() { _ = postgres.Wait(); close(exited) }()
	for execute(s.url("postgres"), "SELECT") != nil {
		select {
		case <-exited:
			output, _ := os.ReadFile(log.Name())
			return fmt.Errorf("postgres ended: %s", output)
		case <-time.After(50 * time.Millisecond):
		}
	}
	return nil
}

func (s *server) command(program string, args ...string) (*exec.Cmd, error) {
	cmd := exec.Command(filepath.Join(s.bin, program), args...)
	cmd.Dir = s.folder
	return cmd, dropRoot(cmd)
}
