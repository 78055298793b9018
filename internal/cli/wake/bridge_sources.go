package wake

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/reference/bridge"
)

func feedBridgeCommand(f *sinkFlags) *cobra.Command {
	var feed bridge.Feed
	cmd := &cobra.Command{
		Use:     "feed URL",
		Short:   "Emit an event for each new entry of an RSS, Atom or JSON Feed",
		Example: "  wake bridge feed https://example.com/releases.atom --type release.published",
		Args:    argumentsOfUse,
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
		Use:   "hook",
		Short: "Emit an event for each webhook of any sender",
		Long: `A request needs the token (Authorization: Bearer, or the password of Basic) or a Standard Webhooks signature.
Its body becomes the event's data; the type and the source come from the route alone.
The id comes from --id-from, or else from the webhook-id or Idempotency-Key header.`,
		Example: "  HOOK_TOKEN=... wake bridge hook --route /ci=ci.finished --id-from /build/id",
		Args:    cobra.NoArgs,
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
		"the Standard Webhooks `secret` that senders sign with (default $HOOK_SECRET)")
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
		Use:   "pipe",
		Short: "Emit an event for each line of JSON on standard input",
		Long: `Each line becomes an event's data, in order. With --id-from, a replay adds nothing.
The pipe waits out an outage of the hub, stops at a bad line, and exits 0 only if the hub has every line.`,
		Example: "  kcat -C -u -J -b localhost -t orders | wake bridge pipe --type order.changed --id-from /topic " +
			"--id-from /partition --id-from /offset",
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
