package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/userfile"
)

const (
	// controlEvery is how many mutants are judged between two runs against the unchanged references.
	controlEvery  = 50
	cacheFormat   = 1
	maxCacheBytes = 1 << 20
)

// A result is the verdict on one mutant.
type result struct {
	identity
	verdict
}

// cached is a verdict, and the digest of the suite and the references that it holds for.
type cached struct {
	Format int    `json:"format"`
	Build  string `json:"build"`
	result
}

// A survey judges a sample of mutants.
type survey struct {
	*lab
	cache     string
	survivors map[identity]survivor
	// labelledOnly spares a survivor the straining checks until it is labelled.
	labelledOnly bool

	build                string
	controls             []host
	withTokens, whenOpen coverage
}

func (s *survey) prepare(ctx context.Context) error {
	s.conformance = filepath.Join(s.scratch, "conformance")
	s.controls = []host{
		{name: "the hub", binary: filepath.Join(s.scratch, "hub"), ofHub: true},
		{name: "the watcher", binary: filepath.Join(s.scratch, "watcher")},
	}
	packages := []string{"./cmd/conformance", hostPackage(true), hostPackage(false)}
	var contents []string
	for i, binary := range []string{s.conformance, s.controls[0].binary, s.controls[1].binary} {
		if _, err := s.lab.build(ctx, binary, packages[i]); err != nil {
			return err
		}
		content, err := os.ReadFile(binary)
		if err != nil {
			return err
		}
		contents = append(contents, digest(string(content)))
	}
	s.build = digest(contents...)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) { s.withTokens, err = s.coverageOf(ctx, false); return err })
	group.Go(func() (err error) { s.whenOpen, err = s.coverageOf(ctx, true); return err })
	return group.Wait()
}

func (s *survey) coverageOf(ctx context.Context, open bool) (coverage, error) {
	file := filepath.Join(s.cache, fmt.Sprintf("coverage-%s-open-%t.txt", s.build, open))
	profile, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		if profile, err = s.measureCoverage(ctx, open); err == nil {
			err = userfile.Write(file, profile, 0o600)
		}
	}
	if err != nil {
		return nil, err
	}
	return parseCoverage(string(profile))
}

// sample judges the first size mutants that compile, some at a time. It also returns how many before those did not.
func (s *survey) sample(outer context.Context, mutants []mutant, size, jobs int) ([]result, int, error) {
	group, ctx := errgroup.WithContext(outer)
	var mu sync.Mutex
	judged := make([]result, len(mutants))
	var next, fresh, uncompiled int
	for range jobs {
		group.Go(func() error {
			for {
				mu.Lock()
				i := next
				done := i == len(mutants) || i-uncompiled >= size
				if !done {
					next++
				}
				mu.Unlock()
				if done {
					return nil
				}
				v, ran, err := s.verdictOn(ctx, mutants[i])
				if err != nil {
					return fmt.Errorf("%s: %w", mutants[i].identity, err)
				}
				mu.Lock()
				judged[i] = result{mutants[i].identity, v}
				controlDue := false
				if v.Outcome == notCompiled {
					uncompiled++
				} else if ran {
					fresh++
					controlDue = fresh%controlEvery == 1
					fmt.Fprintf(s.progress, "%d %s %s\n", i+1, v.Outcome, mutants[i].identity)
				}
				mu.Unlock()
				if controlDue {
					if err := errors.Join(s.control(ctx, s.controls[0]), s.control(ctx, s.controls[1])); err != nil {
						return err
					}
					fmt.Fprintln(s.progress, "the unchanged hub and watcher pass")
				}
			}
		})
	}
	err := group.Wait()
	for i := 0; i < next && err == nil; i++ {
		if judged[i].mayBeDueToLoad() {
			judged[i].verdict, err = s.tryAlone(outer, mutants[i], judged[i].verdict)
		}
	}
	return slices.DeleteFunc(judged[:next], func(r result) bool { return r.Outcome == notCompiled }), uncompiled, err
}

// verdictOn takes a verdict from the cache if neither the suite nor the references have changed since.
func (s *survey) verdictOn(ctx context.Context, m mutant) (v verdict, ran bool, err error) {
	var earlier cached
	text, err := userfile.Read(s.cacheFile(m), maxCacheBytes)
	if err != nil || json.Unmarshal(text, &earlier) != nil || earlier.Format != cacheFormat {
		earlier = cached{}
	}
	isCurrent := earlier.Build == s.build
	if isCurrent && !s.needsStrain(m, earlier.verdict) {
		return earlier.verdict, false, nil
	}
	if v, err = s.complete(ctx, m, earlier.verdict, isCurrent); err == nil {
		err = s.remember(m, v)
	}
	return v, true, err
}

// complete runs the ordinary checks, unless the mutant is known to survive them, and then any straining ones.
func (s *survey) complete(ctx context.Context, m mutant, earlier verdict, survivesOrdinary bool) (verdict, error) {
	if survivesOrdinary {
		return s.strain(ctx, m)
	}
	v, err := s.try(ctx, m, earlier)
	if err != nil || !s.needsStrain(m, v) {
		return v, err
	}
	return s.strain(ctx, m)
}

// needsStrain is true of a mutant of the hub that has survived the ordinary checks, and may be observable.
func (s *survey) needsStrain(m mutant, v verdict) bool {
	if !m.ofHub() || v.Outcome != survived || v.Strained {
		return false
	}
	if recorded, isLabelled := s.survivors[m.identity]; isLabelled {
		return recorded.Label == observable
	}
	return !s.labelledOnly
}

func (s *survey) tryAlone(ctx context.Context, m mutant, earlier verdict) (verdict, error) {
	v, err := s.complete(ctx, m, earlier, earlier.Strained)
	if err != nil {
		return v, fmt.Errorf("%s: %w", m.identity, err)
	}
	v.Alone = true
	fmt.Fprintf(s.progress, "alone: %s %s\n", v.Outcome, m.identity)
	return v, s.remember(m, v)
}

func (s *survey) cacheFile(m mutant) string { return filepath.Join(s.cache, m.id()+".json") }

func (s *survey) remember(m mutant, v verdict) error {
	return userfile.WritePrivateJSON(s.cacheFile(m), cached{cacheFormat, s.build, result{m.identity, v}})
}

// withHost builds a mutant for as long as judge takes.
func (s *survey) withHost(ctx context.Context, m mutant, judge func(host) (verdict, error)) (verdict, error) {
	folder, err := os.MkdirTemp(s.scratch, "mutant")
	if err != nil {
		return verdict{}, err
	}
	defer os.RemoveAll(folder)
	h, err := s.buildMutant(ctx, m, folder)
	if errors.Is(err, errNotCompiled) {
		return verdict{Outcome: notCompiled}, nil
	} else if err != nil {
		return verdict{}, err
	}
	return judge(h)
}

func (s *survey) strain(ctx context.Context, m mutant) (verdict, error) {
	return s.withHost(ctx, m, func(h host) (verdict, error) {
		v, err := s.judge(ctx, h, strainingChecks, strainingChecks)
		v.Strained = true
		return v, err
	})
}

// try runs the ordinary checks, and first those that the mutant did not pass before, if there are any.
func (s *survey) try(ctx context.Context, m mutant, earlier verdict) (verdict, error) {
	first := likeliestFor(m.File)
	if earlier.Outcome == survived || earlier.Strained {
		first = ordinaryChecks
	} else if len(earlier.Checks) > 0 {
		first = ordinaryChecks.narrowedTo(earlier.Checks)
	}
	return s.withHost(ctx, m, func(h host) (verdict, error) { return s.judgeBothWays(ctx, m, h, first) })
}

// judgeBothWays runs a hub with tokens and, where that can matter, as an open one.
func (s *survey) judgeBothWays(ctx context.Context, m mutant, h host, first pass) (v verdict, err error) {
	v = verdict{Outcome: unreached}
	if s.withTokens.reaches(m) {
		if v, err = s.judge(ctx, h, first, ordinaryChecks); err != nil || v.Outcome == caught {
			return v, err
		}
	}
	// An open hub differs only in the code that asks whether it is one.
	if m.ofHub() && s.whenOpen.reaches(m) && (v.Outcome == unreached || strings.Contains(m.declaration, ".Open")) {
		h.open = true
		open, err := s.judge(ctx, h, first, ordinaryChecks)
		if err != nil || open.Outcome != survived || v.Outcome == unreached {
			return open, err
		}
	}
	return v, nil
}
