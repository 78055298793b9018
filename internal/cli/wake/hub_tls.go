package wake

import (
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/wakespec/wakespec/internal/userfile"
)

const certificateReloadEvery = time.Minute

// renewedCertificate follows its files, so that a renewal needs no restart.
type renewedCertificate struct {
	certFile, keyFile string

	mu     sync.Mutex
	loaded time.Time
	pair   *tls.Certificate
}

func loadCertificate(certFile, keyFile string) (*renewedCertificate, error) {
	c := &renewedCertificate{certFile: certFile, keyFile: keyFile}
	if err := c.load(); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return c, nil
}

func (c *renewedCertificate) load() error {
	c.loaded = time.Now()
	cert, certErr := userfile.Read(c.certFile, 1<<20)
	key, keyErr := userfile.Read(c.keyFile, 1<<20)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err == nil {
		c.pair = &pair
	}
	return err
}

func (c *renewedCertificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.loaded) > certificateReloadEvery {
		_ = c.load() // halfway through a renewal the files do not match, and the old pair still serves
	}
	return c.pair, nil
}
