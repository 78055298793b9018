package publish

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"

	"golang.org/x/crypto/ssh"

	"github.com/wakespec/wakespec/internal/userfile"
)

const maxKeyBytes = 64 << 10

// ReadPrivateKey reads an Ed25519 key as openssl (PKCS #8) or ssh-keygen writes it.
func ReadPrivateKey(path string) (ed25519.PrivateKey, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	has := func(mark string) bool { return bytes.Contains(text, []byte(mark)) }
	if has("PUBLIC KEY-----") && !has("PRIVATE KEY-----") || bytes.HasPrefix(text, []byte("ssh-")) {
		return nil, fmt.Errorf("%s is a public key; signing needs the private one", path)
	}
	key, err := ssh.ParseRawPrivateKey(text)
	if _, locked := errors.AsType[*ssh.PassphraseMissingError](err); locked || has("BEGIN ENCRYPTED") {
		return nil,
			fmt.Errorf("%s has a passphrase; give a key without one, such as --key <(openssl pkey -in KEY)", path)
	}
	switch key := key.(type) {
	case ed25519.PrivateKey:
		return key, nil
	case *ed25519.PrivateKey:
		return *key, nil
	}
	return nil, fmt.Errorf("%s is not an Ed25519 private key; make one with: "+
		"openssl genpkey -algorithm ed25519 -out key.pem", path)
}

// ReadPublicKeys reads the Ed25519 keys of a PEM file, or of a file with one OpenSSH key on each line.
func ReadPublicKeys(path string) ([]ed25519.PublicKey, error) {
	text, err := readKeyFile(path)
	if err != nil {
		return nil, err
	}
	if bytes.Contains(text, []byte("PRIVATE KEY-----")) {
		return nil,
			fmt.Errorf("%s is a private key; verifying needs the public one: openssl pkey -in KEY -pubout", path)
	}
	var keys []ed25519.PublicKey
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes)
		if key, ok := parsed.(ed25519.PublicKey); ok {
			keys = append(keys, key)
		}
	}
	for line := range bytes.Lines(text) {
		if parsed, _, _, _, err := ssh.ParseAuthorizedKey(line); err == nil && parsed.Type() == ssh.KeyAlgoED25519 {
			keys = append(keys, parsed.(ssh.CryptoPublicKey).CryptoPublicKey().(ed25519.PublicKey))
		}
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no Ed25519 public key, in PEM or as an ssh-ed25519 line", path)
	}
	return keys, nil
}

// readKeyFile drops the indentation that a key picks up when it is pasted from a page.
func readKeyFile(path string) ([]byte, error) {
	data, err := userfile.Read(path, maxKeyBytes)
	if err != nil {
		return nil, fmt.Errorf("cannot read the key: %w", err)
	}
	var text []byte
	for line := range bytes.Lines(data) {
		text = append(append(text, bytes.TrimSpace(line)...), '\n')
	}
	return text, nil
}
