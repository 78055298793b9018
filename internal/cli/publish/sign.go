// Package publish signs reports, opens signed ones, and indexes a folder of them.
package publish

import (
	"bytes"
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/secure-systems-lab/go-securesystemslib/dsse"
	"github.com/secure-systems-lab/go-securesystemslib/signerverifier"
	"golang.org/x/crypto/ssh"

	"github.com/wakespec/wakespec/internal/userfile"
)

// PayloadType is signed with the report, so that a signature made for another purpose is worth nothing here.
const PayloadType = "application/vnd.wakespec.report+json"

// EnvelopePath returns where the signed copy of a report is kept: beside it.
func EnvelopePath(report string) string {
	return strings.TrimSuffix(report, filepath.Ext(report)) + ".dsse.json"
}

// Sign returns a DSSE envelope that holds the exact bytes of a report.
func Sign(ctx context.Context, report []byte, key ed25519.PrivateKey) ([]byte, error) {
	provider, err := provide(key.Public(), key)
	if err != nil {
		return nil, err
	}
	signer, err := dsse.NewEnvelopeSigner(provider)
	if err != nil {
		return nil, err
	}
	envelope, err := signer.SignPayload(ctx, PayloadType, report)
	if err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(envelope, "", "  ")
	return append(data, '\n'), err
}

// Fingerprint names a key as `ssh-keygen -l` does.
func Fingerprint(key crypto.PublicKey) (string, error) { return dsse.SHA256KeyID(key) }

func provide(public crypto.PublicKey, private ed25519.PrivateKey) (dsse.SignerVerifier, error) {
	id, err := Fingerprint(public)
	if err != nil {
		return nil, err
	}
	return signerverifier.NewED25519SignerVerifierFromSSLibKey(&signerverifier.SSLibKey{
		KeyID: id,
		KeyVal: signerverifier.KeyVal{Public: hex.EncodeToString(public.(ed25519.PublicKey)),
			Private: hex.EncodeToString(private)},
	})
}

// envelope is a signed report whose signature has not been checked.
type envelope struct {
	dsse.Envelope
	report []byte
}

// openEnvelope returns nil where the text is no DSSE envelope.
func openEnvelope(text []byte) (*envelope, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(text, &members) != nil || members["payloadType"] == nil && members["payload"] == nil {
		return nil, nil
	}
	// Otherwise one file could be a signed report to this program and another report to the next reader.
	if members["checks"] != nil || members["conformant"] != nil || members["profiles"] != nil {
		return nil, errors.New("it has the members of both an envelope and a report")
	}
	e := new(envelope)
	if err := json.Unmarshal(text, &e.Envelope); err != nil {
		return nil, fmt.Errorf("it is not a DSSE envelope: %w", err)
	}
	if e.PayloadType != PayloadType {
		return nil, fmt.Errorf("its payloadType is not %s", PayloadType)
	}
	var err error
	if e.report, err = strictBase64(e.Payload); err != nil {
		return nil, fmt.Errorf("its payload is not base64: %w", err)
	}
	for _, signature := range e.Signatures {
		if _, err := strictBase64(signature.Sig); err != nil {
			return nil, fmt.Errorf("a signature is not base64: %w", err)
		}
	}
	return e, nil
}

// strictBase64 refuses spare bits that are set, with which two different texts would decode alike.
func strictBase64(text string) ([]byte, error) {
	if strings.ContainsAny(text, "-_") {
		return base64.URLEncoding.Strict().DecodeString(text)
	}
	return base64.StdEncoding.Strict().DecodeString(text)
}

// maxSignatures bounds the work that an envelope can ask for.
const maxSignatures = 16

// signedBy returns the fingerprint of the key, among those given, that signed the envelope.
func (e *envelope) signedBy(ctx context.Context, keys []ed25519.PublicKey) (string, error) {
	if len(e.Signatures) > maxSignatures {
		return "", fmt.Errorf("it has more than the limit of %d signatures", maxSignatures)
	}
	var tried []string
	for _, key := range keys {
		provider, err := provide(key, nil)
		if err != nil {
			return "", err
		}
		verifier, err := dsse.NewEnvelopeVerifier(provider)
		if err != nil {
			return "", err
		}
		if accepted, err := verifier.Verify(ctx, &e.Envelope); err == nil {
			return accepted[0].KeyID, nil
		}
		id, _ := provider.KeyID() // never fails
		tried = append(tried, id)
	}
	return "", fmt.Errorf("it has no good signature by %s: it was changed after signing, or signed with another key",
		strings.Join(tried, " or "))
}

func (e *envelope) holds(report []byte) error {
	if bytes.Equal(e.report, report) {
		return nil
	}
	if bytes.Equal(e.report, bytes.ReplaceAll(report, []byte("\r\n"), []byte("\n"))) {
		return errors.New("its line endings were changed after signing; verify the envelope itself")
	}
	return errors.New("it is not the report that was signed")
}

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
