package wake

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/cli/mcpserver"
	"github.com/wakespec/wakespec/reference/bridge"
	"github.com/wakespec/wakespec/reference/client"
)

const shortestMCPToken = 16

type mcpOptions struct {
	mcpserver.Config
	hub                    *hubFlags
	listen, token, emitKey string
}

func mcpCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "mcp", Args: cobra.NoArgs}
	o := &mcpOptions{hub: addHubFlags(cmd).withCACert(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&o.Subscription, "sub", "", "serve the subscription with this `id` (default $SUB_ID)")
	flags.BoolVar(&o.AllowAck, "allow-ack", false, "offer wake_ack, with which the model can mark events as handled")
	flags.StringVar(&o.emitKey, "emit-key", "", "offer wake_emit, within the emitter key that has this `token` "+
		"(default $WAKE_EMIT_KEY)")
	flags.IntVar(&o.MaxDepth, "max-depth", 8, "wake_emit ends a chain of events at this depth")
	flags.StringVar(&o.listen, "listen", "", "serve Streamable HTTP on this `address`, not standard input and output")
	flags.StringVar(&o.token, "mcp-token", "", "the bearer `token` that clients give to --listen (default $MCP_TOKEN)")
	flags.BoolVar(&o.AllowPrivateTargets, "allow-private-targets", false,
		"allow callbacks by plain HTTP, and to loopback and private addresses")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		o.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
		if err := o.complete(cmd); err != nil {
			return err
		}
		if err := o.checkWithHub(cmd.Context()); err != nil {
			return err
		}
		server, err := mcpserver.New(o.Config)
		if err != nil {
			return err
		}
		defer server.Close()
		if o.listen == "" {
			return server.ServeStdio(cmd.Context())
		}
		return serveWebhooks(cmd.Context(), cmd, o.listen, server.Handler(o.token))
	}
	return cmd
}

// complete fills in what the environment gives, and refuses settings that contradict each other.
func (o *mcpOptions) complete(cmd *cobra.Command) (err error) {
	o.Subscription = flagOrEnv(o.Subscription, "SUB_ID")
	o.token, o.emitKey = flagOrEnv(o.token, "MCP_TOKEN"), flagOrEnv(o.emitKey, "WAKE_EMIT_KEY")
	var hubToken string
	if o.Hub, hubToken, err = o.hub.connect(); err != nil {
		return err
	}
	listens := cmd.Flags().Changed("listen")
	switch {
	case o.Subscription == "":
		return errors.New("name a subscription with --sub or SUB_ID; `wake sub create` makes one")
	case o.MaxDepth < 1:
		return errors.New("--max-depth must be 1 or more")
	case listens && o.listen == "":
		return errors.New("--listen is empty")
	case !listens && cmd.Flags().Changed("mcp-token"):
		return errors.New("--mcp-token needs --listen")
	case listens && (len(o.token) < shortestMCPToken || len(strings.Fields(o.token)) > 1):
		return fmt.Errorf("clients need a credential: give a token of %d or more characters, with no space, "+
			"with --mcp-token or MCP_TOKEN", shortestMCPToken)
	case listens && (o.token == hubToken || o.token == o.emitKey):
		return errors.New("the clients' token must differ from the hub's and the emitter key's, " +
			"or they could go around this server")
	case o.emitKey != "":
		o.Emitter, err = o.hub.newClient(o.Hub.URL(), o.emitKey)
	}
	return err
}

// checkWithHub refuses tokens that the hub refuses. A hub that is down is no error.
func (o *mcpOptions) checkWithHub(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	sub, err := o.Hub.Subscription(ctx, o.Subscription)
	switch {
	case mcpserver.Refused(err):
		return fmt.Errorf("subscription %s is gone, or the token is not good for it: %w", o.Subscription, err)
	case err != nil:
		o.Log.Warn("the hub does not answer yet", "error", adviseCACert(err))
		return nil
	case sub.Delivery != nil && sub.Delivery.Mode == "webhook":
		o.Log.Warn("the hub also pushes this subscription's wakes to a webhook, which will get most of them")
	}
	if !o.AllowAck {
		o.Log.Info("without --allow-ack something else has to ack, or the same events wake a client until it parks")
	}
	if o.Emitter == nil {
		return nil
	}
	const remedy = "make one with `wake key create emitter --source NAME --types TYPES`"
	_, err = o.Emitter.Keys(ctx) // changes nothing, and tells the kinds of token apart
	if err == nil {
		return errors.New("--emit-key may do everything on the hub, and a model gets only an emitter key: " + remedy)
	}
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusUnauthorized {
		return errors.New("--emit-key is no key that the hub knows: " + remedy)
	}
	return nil
}

func mcpBridgeCommand(f *sinkFlags) *cobra.Command {
	var source bridge.MCP
	var eventArguments string
	cmd := &cobra.Command{Use: "mcp URL", Args: argumentsOfUse}
	flags := cmd.Flags()
	flags.StringVar(&source.Event, "event", "", "the `name` of the server's event")
	flags.StringVar(&eventArguments, "arguments", "{}", "the event's arguments: `JSON`, @FILE, or - for standard input")
	flags.StringVar(&source.Type, "type", "", "the events' `type` (default the event's name)")
	flags.StringVar(&source.SubjectFrom, "subject-from", "", "JSON `pointer` to the event's subject")
	flags.StringVar(&source.Token, "mcp-token", "", "a bearer `token` for the MCP server (default $MCP_TOKEN)")
	addPollingFlags(cmd, &source.Polling, time.Second)
	flags.Lookup("interval").Usage = "the shortest time between polls, whatever the server recommends"
	cmd.RunE = func(cmd *cobra.Command, arguments []string) (err error) {
		source.URL, source.Event = strings.TrimSpace(arguments[0]), strings.TrimSpace(source.Event)
		source.Token = flagOrEnv(source.Token, "MCP_TOKEN")
		if source.Event == "" {
			return errors.New("name the server's event with --event")
		}
		if source.Token != "" && source.Token == f.givenToken() {
			return errors.New("the MCP server's token must differ from the hub's, or that server could emit")
		}
		if source.Arguments, err = jsonArgument(cmd, "arguments", eventArguments); err != nil {
			return err
		}
		if source.Sink, err = f.sink(cmd); err != nil {
			return err
		}
		origin, err := source.Origin()
		if err != nil {
			return err
		}
		if err := defaultStateFile(cmd, &source.Polling, source.Sink, origin); err != nil {
			return err
		}
		return source.Run(cmd.Context())
	}
	return cmd
}
