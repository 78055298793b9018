package wake

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/wakespec/wakespec/reference/bridge"
)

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
		Use:   "github",
		Short: "Emit an event for each delivery of a GitHub webhook",
		Long: `With the webhook's secret, the bridge listens for deliveries on /github.
With a GitHub token and the webhook's id, it reconciles: it fetches the deliveries that it missed,
which GitHub never sends again. Either works alone, so a laptop needs no public address.`,
		Example: `  GITHUB_WEBHOOK_SECRET=... wake bridge github --ignore-sender 'my-agent[bot]'
  GITHUB_TOKEN=... wake bridge github --repo octocat/hello --hook-id 12345`,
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
