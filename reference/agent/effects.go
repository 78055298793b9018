package agent

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const effectLimit = time.Minute

// WithEffects is the standard's effects profile. Once next has done its work, each event is posted to effectURL with
// its key as Idempotency-Key. Any answer but a 2xx is a failure, so the events are not acked, and come again.
func WithEffects(effectURL string, next Handler) (Handler, error) {
	target, err := url.Parse(strings.TrimSpace(effectURL))
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" {
		return nil, errors.New("the URL for effects must start with http:// or https:// and a host")
	}
	return func(ctx context.Context, tasks []Task) error {
		if err := next(ctx, tasks); err != nil {
			return err
		}
		for _, task := range tasks {
			if err := postEffect(ctx, target.String(), task); err != nil {
				return fmt.Errorf("post the effect: %w", err)
			}
		}
		return nil
	}, nil
}

var effectClient = &http.Client{
	Timeout:       effectLimit,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

func postEffect(ctx context.Context, target string, task Task) error {
	body, err := json.Marshal(task.Event)
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Idempotency-Key", task.IdempotencyKey)
	resp, err := effectClient.Do(req)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which may hold a secret
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("the answer was %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}
