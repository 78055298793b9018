package bridge

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/wakespec/wakespec/internal/httpfield"
)

const (
	maxAPIAnswer = 4 * maxGitHubPayload // a payload, indented and escaped anew
	maxAPIPages  = 10_000
)

// GitHubHook names a webhook in GitHub's REST API.
type GitHubHook struct {
	APIURL string // https://api.github.com, or https://HOST/api/v3 for GitHub Enterprise Server
	Owner  string // "owner/repository", or an organization
	ID     int64
	Token  string // may read the owner's webhooks
}

var ownerShape = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_-]*(/\.*[A-Za-z0-9_-][A-Za-z0-9._-]*)?$`)

var (
	errRateLimited = errors.New("GitHub's rate limit is reached")
	errNotFound    = errors.New("GitHub answered 404")
)

// deliveriesAPI reads one webhook's deliveries, one request at a time as GitHub asks.
type deliveriesAPI struct {
	list      *url.URL
	token     string
	pace      *rate.Limiter
	notBefore time.Time     // when the rate limit lets us ask again
	penalty   time.Duration // the last pause for a limit that named none
}

func newDeliveriesAPI(hook GitHubHook) (*deliveriesAPI, error) {
	base, err := parseHTTPURL("GitHub's API URL", hook.APIURL)
	switch {
	case err != nil:
		return nil, err
	case !ownerShape.MatchString(hook.Owner):
		return nil, fmt.Errorf("%.80q is neither OWNER/REPOSITORY nor the name of an organization", hook.Owner)
	case hook.ID < 1:
		return nil, errors.New("the webhook's id is missing")
	case hook.Token == "":
		return nil, errors.New("the GitHub token is missing")
	}
	kind := "orgs"
	if strings.Contains(hook.Owner, "/") {
		kind = "repos"
	}
	return &deliveriesAPI{
		list:  base.JoinPath(kind, hook.Owner, "hooks", strconv.FormatInt(hook.ID, 10), "deliveries"),
		token: hook.Token,
		pace:  rate.NewLimiter(10, 100), // under the secondary limit of 900 reads a minute
	}, nil
}

// An attempt is one try to deliver an event. Redeliveries share the GUID.
type attempt struct {
	ID          int64     `json:"id"`
	GUID        string    `json:"guid"`
	DeliveredAt time.Time `json:"delivered_at"`
	Event       string    `json:"event"`
	Action      string    `json:"action"`
}

type listing struct {
	attempts  []attempt // newest first
	unchanged bool
	etag      string // set only where one page was enough, since it speaks for no other
}

// attemptsSince pages back to the given time. The API has no filter for that.
func (api *deliveriesAPI) attemptsSince(ctx context.Context, since time.Time, etag string) (listing, error) {
	var l listing
	target := api.list.String() + "?per_page=100"
	for visited := map[string]bool{}; !visited[target] && len(visited) < maxAPIPages; etag = "" {
		visited[target] = true
		answer, err := api.get(ctx, target, etag)
		if err != nil {
			return l, err
		}
		if answer.StatusCode == http.StatusNotModified {
			return listing{unchanged: true}, nil
		}
		var page []attempt
		if err := json.Unmarshal(answer.body, &page); err != nil {
			return l, fmt.Errorf("the answer is no list of deliveries: %w", err)
		}
		reference, more := httpfield.NextLink(answer.Header)
		for _, a := range page {
			if !a.DeliveredAt.Before(since) {
				l.attempts = append(l.attempts, a)
			}
		}
		if !more || len(page) > 0 && page[len(page)-1].DeliveredAt.Before(since) {
			if len(visited) == 1 {
				l.etag = answer.Header.Get("ETag")
			}
			return l, nil
		}
		next, err := answer.Request.URL.Parse(reference)
		if err == nil {
			err = api.sameOrigin(next)
		}
		if err != nil {
			return l, err
		}
		target = next.String()
	}
	return l, errors.New("the pages of deliveries never end")
}

func (api *deliveriesAPI) delivery(ctx context.Context, a attempt) (delivery, error) {
	answer, err := api.get(ctx, api.list.JoinPath(strconv.FormatInt(a.ID, 10)).String(), "")
	if err != nil {
		return delivery{}, err
	}
	var detail struct {
		Request struct{ Payload json.RawMessage }
	}
	if err := json.Unmarshal(answer.body, &detail); err != nil {
		return delivery{}, fmt.Errorf("the answer is no delivery: %w", err)
	}
	payload := detail.Request.Payload
	if len(payload) == 0 || string(payload) == "null" { // the API allows that, and a bare event beats none
		payload = toJSON(map[string]string{"action": a.Action})
	}
	return parseDelivery(a.GUID, a.Event, payload)
}

// sameOrigin keeps the token from any other server.
func (api *deliveriesAPI) sameOrigin(u *url.URL) error {
	if u.Scheme != api.list.Scheme || !strings.EqualFold(u.Host, api.list.Host) {
		return fmt.Errorf("GitHub's answer leads away from %s, to %.100q", api.list.Host, u.Host)
	}
	return nil
}

// get returns a 200, or a 304 if it was given an etag.
func (api *deliveriesAPI) get(ctx context.Context, target, etag string) (fetched, error) {
	if time.Now().Before(api.notBefore) {
		return fetched{}, errRateLimited
	}
	if err := api.pace.Wait(ctx); err != nil {
		return fetched{}, err
	}
	header := http.Header{"Accept": {"application/vnd.github+json"}, "Authorization": {"Bearer " + api.token}}
	if etag != "" {
		header.Set("If-None-Match", etag)
	}
	answer, err := fetch(ctx, target, header, maxAPIAnswer, api.sameOrigin)
	if err != nil {
		return answer, err
	}
	limited := api.noteLimits(answer)
	switch status := answer.StatusCode; {
	case status == http.StatusOK || status == http.StatusNotModified && etag != "":
		return answer, nil
	case limited:
		return answer, errRateLimited
	case status == http.StatusNotFound:
		return answer, errNotFound
	}
	var refusal struct{ Message string }
	_ = json.Unmarshal(answer.body, &refusal) // the status will do
	return answer, fmt.Errorf("GitHub answered %d: %.200q", answer.StatusCode, strings.ReplaceAll(refusal.Message, api.token, "[token]"))
}

// noteLimits follows GitHub's three rules for rate limits, and reports whether one of them applies.
func (api *deliveriesAPI) noteLimits(answer fetched) bool {
	pause := httpfield.RetryAfter(answer.Header)
	if reset, err := strconv.ParseInt(answer.Header.Get("X-RateLimit-Reset"), 10, 64); err == nil && answer.Header.Get("X-RateLimit-Remaining") == "0" {
		pause = max(pause, time.Unix(reset, 0).Sub(httpfield.Date(answer.Header)), time.Second)
	}
	refused := answer.StatusCode == http.StatusTooManyRequests ||
		answer.StatusCode == http.StatusForbidden && bytes.Contains(answer.body, []byte("rate limit"))
	if !refused {
		api.penalty = 0
	} else if pause == 0 {
		api.penalty = min(max(2*api.penalty, time.Minute), longestBackoff)
		pause = api.penalty
	}
	if pause > 0 {
		api.notBefore = time.Now().Add(min(pause, longestAskedPause))
	}
	return pause > 0
}
