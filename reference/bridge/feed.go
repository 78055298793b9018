package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/wakespec/wakespec/internal/httpfield"
	"github.com/wakespec/wakespec/reference/client"
)

const (
	maxFeedBytes = 32 << 20
	maxQueued    = 10_000  // entries that wait for the hub before polling pauses
	maxSeen      = 150_000 // marks kept of entries that have left the feed, each of which has up to five
)

// Feed polls an RSS, Atom or JSON Feed and emits each entry once, oldest first.
type Feed struct {
	Sink
	Polling
	URL      string
	Type     string
	Backfill bool // emit the entries that the very first poll finds, too
}

type feedState struct {
	Started      bool      `json:"started"` // the first poll has succeeded
	ETag         string    `json:"etag,omitempty"`
	LastModified string    `json:"last_modified,omitempty"`
	NotBefore    time.Time `json:"not_before,omitzero"`
	Seen         []string  `json:"seen,omitempty"`  // entries' marks, those last seen at the end
	Queue        []queued  `json:"queue,omitempty"` // kept here because they may leave the feed before the hub is back
}

type queued struct {
	ID    string    `json:"id"`
	Entry entryData `json:"entry"`
}

// Run polls until ctx ends. A failed poll is logged and tried again, later each time.
func (f Feed) Run(ctx context.Context) error {
	if _, err := parseHTTPURL("the feed's URL", f.URL); err != nil {
		return err
	}
	if err := checkType(f.Type); err != nil {
		return err
	}
	f.warnOfSource(f.Source)
	file, err := openState[feedState](f.Polling, f.URL)
	if err != nil {
		return err
	}
	defer file.close()
	if f.Once {
		return errors.Join(f.poll(ctx, file), f.drain(ctx, file, briefly))
	}
	for backoff := f.Interval; ; {
		err := f.poll(ctx, file)
		backoff = f.backoff(backoff, err)
		pause := max(backoff, time.Until(file.State.NotBefore))
		if err != nil && ctx.Err() == nil {
			f.log().Error("could not read the feed", "error", err, "retry_in", pause.Round(time.Millisecond))
		}
		next := time.Now().Add(pause)
		if err = f.drain(ctx, file, pause); err != nil && ctx.Err() == nil {
			f.log().Error("entries are waiting for the hub", "count", len(file.State.Queue), "error", err)
		}
		if !sleep(ctx, max(time.Until(next), askedPause(err))) {
			return nil
		}
	}
}

// poll adds the feed's new entries to the queue.
func (f Feed) poll(ctx context.Context, file *stateFile[feedState]) error {
	state := &file.State
	if time.Now().Before(state.NotBefore) {
		f.log().Info("the feed's server asked for a pause", "until", state.NotBefore)
		return nil
	}
	if len(state.Queue) >= maxQueued {
		f.log().Warn("not polling until the hub has taken the entries that wait", "count", len(state.Queue))
		return nil
	}
	answer, err := fetch(ctx, f.URL, state.requestHeader(), maxFeedBytes, func(*url.URL) error { return nil })
	if err != nil {
		return err
	}
	if pause := httpfield.RetryAfter(answer.Header); pause > 0 {
		state.NotBefore = time.Now().Add(min(pause, longestAskedPause))
		if err := file.save(); err != nil {
			return err
		}
	}
	if answer.StatusCode == http.StatusNotModified {
		return nil
	} else if answer.StatusCode != http.StatusOK {
		return fmt.Errorf("the feed's server answered %d %s", answer.StatusCode, http.StatusText(answer.StatusCode))
	}
	entries, err := parseFeed(answer.body, answer.Header.Get("Content-Type"), answer.Request.URL)
	if err != nil {
		return err
	}
	fresh := state.remember(entries)
	if !state.Started && !f.Backfill {
		f.log().Info("first poll: only entries that come after these will be emitted", "entries", len(fresh))
		fresh = nil
	}
	for _, e := range fresh {
		state.Queue = append(state.Queue, queued{ID: digest(f.URL, e.identity), Entry: e.entryData})
	}
	state.Started, state.ETag, state.LastModified = true, answer.Header.Get("ETag"), answer.Header.Get("Last-Modified")
	return file.save()
}

func (s *feedState) requestHeader() http.Header {
	header := http.Header{"Accept": {"application/atom+xml, application/rss+xml, application/feed+json, " +
		"application/xml;q=0.9, */*;q=0.8"}}
	if s.ETag != "" {
		header.Set("If-None-Match", s.ETag)
	}
	if s.LastModified != "" {
		header.Set("If-Modified-Since", s.LastModified)
	}
	return header
}

// drain emits the queue in order. After a crash, the hub drops what is sent a second time.
func (f Feed) drain(ctx context.Context, file *stateFile[feedState], patience time.Duration) error {
	queue := &file.State.Queue
	waiting := len(*queue)
	var err error
	for len(*queue) > 0 && err == nil {
		next := (*queue)[0]
		event := client.Event{ID: next.ID, Type: f.Type, Subject: cmp.Or(next.Entry.URL, next.Entry.ID),
			Data: toJSON(next.Entry)}
		if err = f.emitOnce(ctx, event, patience); err == nil {
			*queue = (*queue)[1:]
		}
	}
	if len(*queue) == waiting {
		return err
	}
	return errors.Join(err, file.save())
}
