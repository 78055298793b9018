// Command mutate makes small mechanical changes to the reference hub and watcher, and counts those that the
// conformance suite notices. Run it by hand, on Unix, from the module's root:
//
//	nice go run ./tools/mutate
//
// It exits with 1 if a survivor is missing from survivors.json or too few mutants were caught, and with 2 on an error.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

type options struct {
	seed, size, jobs int
	only, cache      string
	labelledOnly     bool
}

func main() {
	var o options
	flag.IntVar(&o.seed, "seed", 15, "seed the sample with `N`")
	flag.IntVar(&o.size, "n", 200, "judge `N` mutants that compile")
	flag.IntVar(&o.jobs, "jobs", 2*runtime.NumCPU()+1, "judge `N` mutants at once; a run mostly waits")
	flag.StringVar(&o.only, "only", "", "judge only the mutants with these comma-separated `IDS`")
	flag.StringVar(&o.cache, "cache", "",
		"keep verdicts in `DIR`, so that a run can be resumed (default: in the user's cache)")
	flag.BoolVar(&o.labelledOnly, "labelled-only", false,
		"run the costly --hostile and --fill only on survivors that are labelled observable, not on unlabelled ones")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	good, err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mutate:", err)
		os.Exit(2)
	} else if !good {
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (good bool, err error) {
	if o.size < 1 || o.jobs < 1 || flag.NArg() > 0 {
		return false, errors.New("-n and -jobs have to be above 0, and there are no arguments")
	}
	survivors, err := readRecord(recordFile)
	if err != nil {
		return false, fmt.Errorf("%w (the working directory has to be the module's root)", err)
	}
	s := &survey{lab: &lab{progress: os.Stderr}, cache: o.cache, survivors: survivors, labelledOnly: o.labelledOnly}
	if s.root, err = os.Getwd(); err != nil {
		return false, err
	}
	all, err := allMutants(s.root)
	if err != nil {
		return false, err
	}
	shuffle(all, o.seed)
	chosen, err := choose(all, o.only)
	if err != nil {
		return false, err
	}
	if s.cache == "" {
		folder, err := os.UserCacheDir()
		if err != nil {
			return false, fmt.Errorf("give -cache: %w", err)
		}
		s.cache = filepath.Join(folder, "wakespec-mutate")
	}
	if s.scratch, err = os.MkdirTemp("", "wakespec-mutate-"); err != nil {
		return false, err
	}
	defer os.RemoveAll(s.scratch)
	if err := s.prepare(ctx); err != nil {
		return false, err
	}
	results, uncompiled, err := s.sample(ctx, chosen, o.size, o.jobs)
	if err != nil {
		return false, err
	}
	fmt.Printf("Drew %d of %d mutants with seed %d; %d did not compile.\n",
		len(results)+uncompiled, len(all), o.seed, uncompiled)
	return summarize(os.Stdout, results, survivors), nil
}

func choose(all []mutant, ids string) (chosen []mutant, err error) {
	if ids == "" {
		return all, nil
	}
	for id := range strings.SplitSeq(ids, ",") {
		i := slices.IndexFunc(all, func(m mutant) bool { return m.id() == strings.TrimSpace(id) })
		if i < 0 {
			return nil, fmt.Errorf("no mutant has the id %q", id)
		}
		chosen = append(chosen, all[i])
	}
	return chosen, nil
}
