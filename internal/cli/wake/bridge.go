package wake

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/internal/cli/hubserver"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/bridge"
	"github.com/wakespec/wakespec/reference/client"
)

func bridgeCommand() *cobra.Command {
	cmd := commandGroup("bridge")
	f := &sinkFlags{hubFlags: addHubFlags(cmd).withCACert(cmd)}
	cmd.PersistentFlags().Lookup("token").Usage = "an emitter key's `token` (default $WAKE_TOKEN)"
	cmd.PersistentFlags().StringVar(&f.source, "source", "",
		"the events' `source` (default the key's, or with no key the bridge's name)")
	cmd.AddCommand(githubBridgeCommand(f), feedBridgeCommand(f), hookBridgeCommand(f), pipeBridgeCommand(f))
	cmd.AddCommand(timerBridgeCommand(f), absenceBridgeCommand(f), mcpBridgeCommand(f))
	return cmd
}

type sinkFlags struct {
	*hubFlags
	source string
}

// sink connects the bridge to its hub. A hub that is down is no error, but one that refuses the key is.
func (f *sinkFlags) sink(cmd *cobra.Command) (bridge.Sink, error) {
	hub, err := f.newClient(f.hubURL(), f.givenToken())
	if err != nil {
		return bridge.Sink{}, err
	}
	sink := bridge.Sink{Hub: hub, Source: f.source, Log: slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))}
	if f.givenToken() == "" {
		sink.Source = cmp.Or(f.source, cmd.Name())
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
	defer cancel()
	_, err = hub.Keys(ctx) // changes nothing, and tells the kinds of token apart
	makeKey := "wake key create emitter --source " + cmd.Name()
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case refused && refusal.Status == http.StatusUnauthorized:
		return sink, fmt.Errorf("the hub at %s wants an emitter key that it knows: make one with `%s`, "+
			"and give its token with --token or WAKE_TOKEN", hub.URL(), makeKey)
	case err == nil && f.givenToken() != "":
		sink.Log.Warn("this token may do everything on the hub, and a bridge needs only an emitter key",
			"make_one_with", makeKey)
	case err != nil && !refused:
		sink.Log.Warn("the hub does not answer yet", "error", adviseCACert(err))
	}
	return sink, nil
}

func addPollingFlags(cmd *cobra.Command, polling *bridge.Polling, interval time.Duration) {
	polling.Interval = interval
	cmd.Flags().Var((*longDuration)(&polling.Interval), "interval", "time between polls")
	cmd.Flags().BoolVar(&polling.Once, "once", false, "poll one time and exit, for cron")
	cmd.Flags().StringVar(&polling.StateFile, "state", "",
		"`file` that keeps the bridge's place (default one in your configuration folder)")
}

// defaultStateFile gives each origin a file for each hub and source that it is bridged to.
func defaultStateFile(cmd *cobra.Command, polling *bridge.Polling, sink bridge.Sink, origin ...string) error {
	if polling.StateFile != "" {
		return nil
	}
	dir, err := userfile.ConfigDir()
	if err != nil {
		return fmt.Errorf("name a file with --state: %w", err)
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", sink.Hub.URL(), sink.Source, origin))
	polling.StateFile = filepath.Join(dir, "bridges", fmt.Sprintf("%s-%x.json", cmd.Name(), sum[:8]))
	sink.Log.Info("keeping state", "file", polling.StateFile)
	return nil
}

func addFieldFlags(cmd *cobra.Command, fields *bridge.Fields) {
	cmd.Flags().StringArrayVar(&fields.IDFrom, "id-from", nil,
		"JSON `pointer` to the event's id; repeat it for an id of several parts, or give '' for a digest of everything")
	cmd.Flags().StringVar(&fields.SubjectFrom, "subject-from", "", "JSON `pointer` to the event's subject")
}

// serveWebhooks serves until ctx ends, and then finishes the requests that it has begun.
func serveWebhooks(ctx context.Context, cmd *cobra.Command, address string, handler http.Handler) error {
	listener, err := hubserver.Listen(address, false)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadTimeout: 9 * time.Second, WriteTimeout: 15 * time.Second,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10}
	fmt.Fprintln(cmd.OutOrStdout(), "listening on", hubserver.LocalURL(listener, false))
	return hubserver.Serve(ctx, server, listener, func() {})
}

func feedBridgeCommand(f *sinkFlags) *cobra.Command {
	var feed bridge.Feed
	cmd := &cobra.Command{
		Use:  "feed URL",
		Args: argumentsOfUse,
		RunE: func(cmd *cobra.Command, arguments []string) (err error) {
			feed.URL = strings.TrimSpace(arguments[0])
			if feed.Sink, err = f.sink(cmd); err != nil {
				return err
			}
			if err := defaultStateFile(cmd, &feed.Polling, feed.Sink, feed.URL); err != nil {
				return err
			}
			return feed.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&feed.Type, "type", "feed.entry", "the events' `type`")
	cmd.Flags().BoolVar(&feed.Backfill, "backfill", false, "also emit the entries that the very first poll finds")
	addPollingFlags(cmd, &feed.Polling, 5*time.Minute)
	return cmd
}

func hookBridgeCommand(f *sinkFlags) *cobra.Command {
	var (
		hook   bridge.Hook
		listen string
		routes []string
	)
	cmd := &cobra.Command{
		Use:  "hook",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			hook.Token, hook.Secret = flagOrEnv(hook.Token, "HOOK_TOKEN"), flagOrEnv(hook.Secret, "HOOK_SECRET")
			if hook.Token == "" && hook.Secret == "" {
				return errors.New("senders need a credential: give a token with --hook-token or HOOK_TOKEN, " +
					"or a signing secret with --secret or HOOK_SECRET")
			}
			if hook.Token != "" && hook.Token == f.givenToken() {
				return errors.New("the senders' token must differ from the hub's, or they could emit any type")
			}
			if hook.Routes, err = parseHookRoutes(routes); err != nil {
				return err
			}
			if hook.Sink, err = f.sink(cmd); err != nil {
				return err
			}
			handler, err := hook.Handler()
			if err != nil {
				return err
			}
			return serveWebhooks(cmd.Context(), cmd, listen, handler)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:7779", "`address` to listen on")
	cmd.Flags().StringArrayVar(&routes, "route", []string{"/hook=hook.received"},
		"a route, as `/path=type[,source]`; repeat it for more")
	cmd.Flags().StringVar(&hook.Token, "hook-token", "", "the `token` that senders give (default $HOOK_TOKEN)")
	cmd.Flags().StringVar(&hook.Secret, "secret", "",
		"the `secret` that senders sign with (default $HOOK_SECRET)")
	cmd.Flags().StringVar(&hook.Sender, "sender", "standard",
		"whose signatures and ids to read, by `name`: standard (Standard Webhooks), svix, stripe or shopify")
	addFieldFlags(cmd, &hook.Fields)
	return cmd
}

func parseHookRoutes(texts []string) ([]bridge.Route, error) {
	var routes []bridge.Route
	for _, text := range texts {
		path, rest, ok := strings.Cut(text, "=")
		if !ok {
			return nil, fmt.Errorf("--route must be /path=type or /path=type,source, not %q", text)
		}
		eventType, source, _ := strings.Cut(rest, ",")
		routes = append(routes, bridge.Route{
			Path: "/" + strings.Trim(path, " /"), Type: strings.TrimSpace(eventType), Source: strings.TrimSpace(source),
		})
	}
	return routes, nil
}

func pipeBridgeCommand(f *sinkFlags) *cobra.Command {
	var pipe bridge.Pipe
	cmd := &cobra.Command{
		Use:  "pipe",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if pipe.Type == "" && pipe.TypeFrom == "" {
				pipe.TypeFrom = "/type"
			}
			if pipe.Sink, err = f.sink(cmd); err != nil {
				return err
			}
			if len(pipe.IDFrom) == 0 {
				pipe.Log.Warn("with no --id-from, a line that is replayed makes a second event")
			}
			return pipe.Run(cmd.Context(), cmd.InOrStdin())
		},
	}
	cmd.Flags().StringVar(&pipe.Type, "type", "", "the events' `type`; with --type-from, the part before the dot")
	cmd.Flags().StringVar(&pipe.TypeFrom, "type-from", "",
		"JSON `pointer` to the event's type (default /type, unless there is a --type)")
	addFieldFlags(cmd, &pipe.Fields)
	return cmd
}

type githubOptions struct {
	listen, secret string
	repo, org      string
	ignore         []string
	hook           bridge.GitHubHook
	polling        bridge.Polling
	since          time.Duration
}

func githubBridgeCommand(f *sinkFlags) *cobra.Command {
	o := &githubOptions{}
	cmd := &cobra.Command{
		Use:  "github",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd, f) },
	}
	flags := cmd.Flags()
	flags.StringVar(&o.listen, "listen", "127.0.0.1:7778", "`address` to listen on, if there is a secret")
	flags.StringVar(&o.secret, "secret", "", "the webhook's `secret` (default $GITHUB_WEBHOOK_SECRET)")
	flags.StringSliceVar(&o.ignore, "ignore-sender", nil,
		"`logins` whose actions make no event, such as the agent's own")
	flags.StringVar(&o.repo, "repo", "", "reconcile a webhook of this repository, as `owner/name`")
	flags.StringVar(&o.org, "org", "", "reconcile a webhook of this `organization`")
	flags.Int64Var(&o.hook.ID, "hook-id", 0, "the webhook's `id`, which ends the URL of its settings page")
	flags.StringVar(&o.hook.Token, "github-token", "", "a `token` that may read webhooks (default $GITHUB_TOKEN)")
	flags.StringVar(&o.hook.APIURL, "api-url", "https://api.github.com",
		"the API's `URL`; https://HOST/api/v3 for GitHub Enterprise Server")
	flags.Var((*longDuration)(&o.since), "since",
		"on the first run, go back only this far (default all that GitHub keeps)")
	addPollingFlags(cmd, &o.polling, time.Minute)
	cmd.MarkFlagsMutuallyExclusive("repo", "org")
	cmd.MarkFlagsMutuallyExclusive("once", "listen")
	return cmd
}

// modes fills in the credentials, and refuses flags that would be left without effect.
func (o *githubOptions) modes(cmd *cobra.Command) (listens, reconciles bool, err error) {
	o.secret = flagOrEnv(o.secret, "GITHUB_WEBHOOK_SECRET")
	o.hook.Token = flagOrEnv(o.hook.Token, "GITHUB_TOKEN")
	o.hook.Owner = cmp.Or(o.repo, o.org)
	listens = o.secret != "" && !o.polling.Once
	reconcileFlags := []string{"repo", "org", "hook-id", "github-token", "since", "interval", "once", "state"}
	reconciles = slices.ContainsFunc(reconcileFlags, cmd.Flags().Changed)
	switch {
	case !listens && (!reconciles || cmd.Flags().Changed("listen")):
		err = errors.New("to listen, give the webhook's secret with --secret or GITHUB_WEBHOOK_SECRET; " +
			"to reconcile only, give --repo, --hook-id and GITHUB_TOKEN, and no --listen")
	case reconciles && (o.hook.Owner == "" || o.hook.ID < 1 || o.hook.Token == ""):
		err = errors.New("reconciling needs --repo or --org, --hook-id, and --github-token or GITHUB_TOKEN")
	case o.repo != "" && !strings.Contains(o.repo, "/"):
		err = fmt.Errorf("--repo must be owner/name, not %q", o.repo)
	}
	return listens, reconciles, err
}

func (o *githubOptions) run(cmd *cobra.Command, f *sinkFlags) error {
	listens, reconciles, err := o.modes(cmd)
	if err != nil {
		return err
	}
	sink, err := f.sink(cmd)
	if err != nil {
		return err
	}
	github := &bridge.GitHub{Sink: sink}
	for _, login := range o.ignore {
		github.IgnoreSenders = append(github.IgnoreSenders, strings.TrimPrefix(strings.TrimSpace(login), "@"))
	}
	group, ctx := errgroup.WithContext(cmd.Context())
	if reconciles {
		err := defaultStateFile(cmd, &o.polling, sink, o.hook.APIURL, o.hook.Owner, fmt.Sprint(o.hook.ID))
		if err != nil {
			return err
		}
		var since time.Time
		if cmd.Flags().Changed("since") {
			since = time.Now().Add(-o.since).Truncate(time.Second) // as GitHub's times are
		}
		group.Go(func() error { return github.Reconcile(ctx, o.hook, o.polling, since) })
	}
	if listens {
		group.Go(func() error {
			handler, err := github.Handler(o.secret)
			if err != nil {
				return err
			}
			return serveWebhooks(ctx, cmd, o.listen, handler)
		})
	}
	return group.Wait()
}
