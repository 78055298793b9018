package runner

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/suite/internal/check"
	"github.com/wakespec/wakespec/suite/internal/redact"
)

const (
	soakFormat   = 1
	soakEvents   = 25
	maxSoakBytes = 1 << 20
)

// StartSoak is suite.StartSoak.
func StartSoak(ctx context.Context, hub Hub, file string) error {
	if _, err := os.Lstat(file); !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s exists, and may be all that is left of an earlier soak; name another file", file)
	}
	return withHub(ctx, hub, func(h *hubUnderTest, secrets *redact.Set) error {
		state := check.SoakState{Format: soakFormat, Hub: h.env.URL}
		state.Type = "wakespec.soak." + strings.ToLower(rand.Text()[:10])
		var sub struct{ ID, Token string }
		body := fmt.Appendf(nil, `{"filter":{"types":[%q]}}`, state.Type)
		if _, err := h.create(ctx, "/subscriptions", body, &sub); err != nil {
			return err
		}
		secrets.Add(sub.Token)
		state.Subscription, state.Token = sub.ID, sub.Token
		err := h.fillSoak(ctx, &state)
		if err == nil {
			data, _ := json.MarshalIndent(state, "", "  ")
			err = userfile.Write(file, append(data, '\n'), 0o600)
		}
		if err != nil {
			return errors.Join(err, h.deleteSubscription(context.WithoutCancel(ctx), sub.ID))
		}
		return nil
	})
}

// EndSoak deletes the subscription that StartSoak left, and then its file.
func EndSoak(ctx context.Context, hub Hub, file string) error {
	state, err := readSoak(file)
	if err != nil {
		return err
	}
	return withHub(ctx, hub, func(h *hubUnderTest, _ *redact.Set) error {
		if err := h.deleteSubscription(ctx, state.Subscription); err != nil {
			return err
		}
		return os.Remove(file)
	})
}

// SoakHub returns the URL of the hub on which a soak was started.
func SoakHub(file string) (string, error) {
	state, err := readSoak(file)
	if err != nil {
		return "", err
	}
	return state.Hub, nil
}

// Connect runs the preflight and then calls use. No secret is left in the error.
func Connect(ctx context.Context, hub Hub, use func(check.HubEnv, *redact.Set) error) error {
	return withHub(ctx, hub, func(h *hubUnderTest, secrets *redact.Set) error { return use(h.env, secrets) })
}

func withHub(ctx context.Context, hub Hub, fn func(*hubUnderTest, *redact.Set) error) error {
	var secrets redact.Set
	h, err := newHubUnderTest(Config{Hub: hub, Slack: DefaultSlack}, &secrets)
	if err != nil {
		return err
	}
	defer h.stop()
	if err = h.preflight(ctx); err == nil {
		err = fn(h, &secrets)
	}
	if err != nil {
		return errors.New(secrets.Text(err.Error()))
	}
	return nil
}

// fillSoak starts the clock at the last event, so that every event has waited the whole time.
func (h *hubUnderTest) fillSoak(ctx context.Context, state *check.SoakState) error {
	for n := range soakEvents {
		var receipt struct{ Seq check.Cursor }
		e, err := h.create(ctx, "/events", fmt.Appendf(nil, `{"type":%q,"data":{"n":%d}}`, state.Type, n), &receipt)
		if err != nil {
			return err
		}
		state.Seqs = append(state.Seqs, receipt.Seq)
		state.Started = time.Now().UTC()
		state.HubStarted, _ = http.ParseTime(e.ResponseHeader.Get("Date")) // a hub need not send one
	}
	return nil
}

func (h *hubUnderTest) create(ctx context.Context, target string, body []byte, answer any) (*check.Exchange, error) {
	e, err := h.client.Call(ctx, http.MethodPost, target, body)
	if err == nil && (e.Status != http.StatusCreated || json.Unmarshal(e.ResponseBody, answer) != nil) {
		err = fmt.Errorf("POST %s answered %d (%s)", target, e.Status, firstLine(e.ResponseBody))
	}
	return e, err
}

func (h *hubUnderTest) deleteSubscription(ctx context.Context, id string) error {
	e, err := h.client.Call(ctx, http.MethodDelete, "/subscriptions/"+url.PathEscape(id), nil)
	if err == nil && e.Status != http.StatusNoContent {
		err = fmt.Errorf("the subscription %s was not deleted: the hub answered %d", id, e.Status)
	}
	return err
}

func readSoak(file string) (*check.SoakState, error) {
	data, err := userfile.Read(file, maxSoakBytes)
	if err != nil {
		return nil, fmt.Errorf("the soak state: %w", err)
	}
	var state check.SoakState
	err = json.Unmarshal(data, &state)
	switch {
	case state.Format > soakFormat:
		return nil, fmt.Errorf("%s has format %d, and this suite reads up to %d: use a newer one",
			file, state.Format, soakFormat)
	case err != nil:
		return nil, fmt.Errorf("%s is not a soak state: %w", file, err)
	case state.Format < 1 || state.Subscription == "" || len(state.Seqs) == 0 || state.Started.IsZero():
		return nil, fmt.Errorf("%s is not a soak state: it lacks format, subscription, started or seqs", file)
	}
	return &state, nil
}
