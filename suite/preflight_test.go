package suite_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/wakespec/wakespec/reference/hub"
	"github.com/wakespec/wakespec/spec"
	"github.com/wakespec/wakespec/suite"
	"github.com/wakespec/wakespec/suite/report"
)

func TestWhatCannotBeTestedGetsOneDiagnosis(t *testing.T) {
	t.Parallel()
	reference := serve(t, newReference(t, hub.Config{}))
	with := func(change func(*suite.Hub)) suite.Hub {
		changed := reference
		change(&changed)
		return changed
	}
	closed := httptest.NewServer(nil)
	closed.Close()
	silent := serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }))

	for diagnosis, config := range map[string]suite.Config{
		"is not a wake hub":             {Hub: serve(t, answering(200, "{}"))},
		"its path prefix":               {Hub: with(func(h *suite.Hub) { h.URL += "/wrong" })},
		"refused the token":             {Hub: serve(t, answering(401, "{}"))},
		"wants a token":                 {Hub: with(func(h *suite.Hub) { h.Token = "" })},
		"follows no redirect":           {Hub: serve(t, http.RedirectHandler("/login", http.StatusFound))},
		"no answer within":              {Hub: silent, Slack: 200 * time.Millisecond},
		"kept answering 503":            {Hub: serve(t, answering(503, "")), Slack: 2 * time.Second},
		"is the hub running":            {Hub: suite.Hub{URL: closed.URL}},
		"try http://":                   {Hub: with(func(h *suite.Hub) { h.URL = strings.Replace(h.URL, "http", "https", 1) })},
		"not an http:// or https://":    {Hub: suite.Hub{URL: "localhost:7777"}},
		"has a query":                   {Hub: with(func(h *suite.Hub) { h.URL += "?token=" + operatorToken })},
		"holds no PEM certificate":      {Hub: with(func(h *suite.Hub) { h.CACert = []byte("text") })},
		"matches no check;":             {Hub: reference, Focus: "no-such-check"},
		"matches no check of the":       {Hub: reference, Focus: "stale-ack", Profiles: []spec.Profile{spec.Push}},
		`there is no profile "cor"`:     {Hub: reference, Profiles: []spec.Profile{"cor"}},
		"needs `conformance target":     {Hub: reference, Profiles: []spec.Profile{spec.Agent}},
		"exit status 3; its last":       {Start: "echo broken " + operatorToken + "; exit 3", Hub: suite.Hub{Token: operatorToken}},
		`printed no line with "listen`:  {Start: "sleep 100", Slack: 50 * time.Millisecond},
		"something already answers at ": {Start: "sleep 100", Hub: reference},
	} {
		result, err := suite.Run(t.Context(), config)
		if result != nil || err == nil {
			t.Errorf("%s: the run gave a report", diagnosis)
			continue
		}
		expectText(t, err.Error(), diagnosis)
		if strings.Contains(err.Error(), operatorToken) {
			t.Errorf("the token is in %q", err)
		}
	}
}

func selfSigned(t *testing.T) (certificate, key []byte) {
	private, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(private)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
}

func TestAHubBehindMutualTLSAGatewayAndAPrefix(t *testing.T) {
	t.Parallel()
	certificate, key := selfSigned(t)
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(certificate)
	pair, _ := tls.X509KeyPair(certificate, key)

	// The hub trusts the same certificate, which the suite's callback presents.
	reference := http.StripPrefix("/team/a", newReference(t, hub.Config{AllowPrivateTargets: true,
		Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: trusted}}}))
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Gateway") != "let-me-in" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		reference.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()

	config := suite.Config{Focus: "idempotency/stale-ack$|ping-hub|subscriptions/list|push/backlog", Callback: suite.Callback{Cert: certificate, Key: key},
		Hub: suite.Hub{URL: server.URL + "/team/a/", Token: operatorToken}}
	for _, step := range []struct {
		remedy string
		apply  func(*suite.Hub)
	}{
		{"--ca-cert", func(h *suite.Hub) { h.CACert = certificate }},
		{"--client-cert", func(h *suite.Hub) { h.ClientCert, h.ClientKey = certificate, key }},
		{"403", func(h *suite.Hub) { h.Headers = http.Header{"X-Gateway": {"let-me-in"}} }},
	} {
		_, err := suite.Run(t.Context(), config)
		if err == nil {
			t.Fatalf("the run began without %s", step.remedy)
		}
		expectText(t, err.Error(), step.remedy)
		step.apply(&config.Hub)
	}
	if result := run(t, config); result.Count(report.Pass) != 4 {
		t.Errorf("not four passes: %+v", result.Checks)
	}
}

func TestACallbackOutOfReachIsSaidOnce(t *testing.T) {
	t.Parallel()
	result := run(t, suite.Config{Hub: serve(t, newReference(t, hub.Config{})), Profiles: []spec.Profile{spec.Push}})
	if result.Profiles[spec.Push] != report.Incomplete || result.Count(report.Skip) != len(result.Checks) || len(result.Notes) != 1 {
		t.Fatalf("push is %s, with %d of %d skipped and the notes %q", result.Profiles[spec.Push], result.Count(report.Skip), len(result.Checks), result.Notes)
	}
	expectText(t, result.Notes[0], "--allow-private-targets", "--callback-url")
}
