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
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/hubserver"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/bridge"
	"github.com/wakespec/wakespec/reference/client"
)

func bridgeCommand() *cobra.Command {
	cmd := commandGroup("bridge", "Turn GitHub webhooks, feeds, other webhooks and JSON lines into events")
	cmd.Long = `A bridge gives each event a stable id, so that the hub drops the repeats.
It needs only an emitter key, and never uses the operator token that a hub on this machine saved.`
	f := &sinkFlags{hubFlags: addHubFlags(cmd)}
	cmd.PersistentFlags().Lookup("token").Usage = "an emitter key's `token` (default $WAKE_TOKEN)"
	cmd.PersistentFlags().StringVar(&f.source, "source", "",
		"the events' `source` (default the key's, or with no key the bridge's name)")
	cmd.AddCommand(githubBridgeCommand(f), feedBridgeCommand(f), hookBridgeCommand(f), pipeBridgeCommand(f))
	return cmd
}

type sinkFlags struct {
	*hubFlags
	source string
}

// sink connects the bridge to its hub. A hub that is down is no error, but one that refuses the key is.
func (f *sinkFlags) sink(cmd *cobra.Command) (bridge.Sink, error) {
	hub, err := client.New(f.hubURL(), f.givenToken())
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
		sink.Log.Warn("the hub does not answer yet", "error", err)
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
