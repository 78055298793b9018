package wake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/wakespec/wakespec/internal/procgroup"
	"github.com/wakespec/wakespec/internal/textsafe"
	"github.com/wakespec/wakespec/internal/userfile"
	"github.com/wakespec/wakespec/reference/agent"
	"github.com/wakespec/wakespec/reference/client"
)

const maxInstructionsBytes = 256 << 10

// agentFlags choose and set up one of the reference agents.
type agentFlags struct {
	echo, claude, codex, bb    bool
	exec, instructions, triage string
	batch                      int
	oneByOne                   bool
	handoffFlags
}

func addAgentFlags(cmd *cobra.Command) *agentFlags {
	f, flags := &agentFlags{}, cmd.Flags()
	flags.BoolVar(&f.echo, "echo", false, "print each event")
	flags.BoolVar(&f.claude, "claude", false,
		"hand the events to Claude Code, with no tools unless arguments after -- give some")
	flags.BoolVar(&f.codex, "codex", false,
		"hand the events to Codex, in its read-only sandbox unless arguments after -- widen it")
	flags.BoolVar(&f.bb, "bb", false, "hand the events to a new BB thread; arguments after -- go to bb thread spawn")
	flags.StringVar(&f.exec, "exec", "",
		"hand the events to this shell `command` as JSON lines; exit status 0 acks them, and 75 means \"try later\"")
	flags.StringVar(&f.instructions, "instructions", "", "what the model is to do with the events: `text` or @FILE")
	flags.StringVar(&f.triage, "triage", "",
		"first give the events to this shell `command`, which prints the idempotency_key of each to dismiss")
	flags.IntVar(&f.batch, "batch", 0, fmt.Sprintf("the most `events` that one run takes (default %d; %d with --echo)",
		agent.DefaultBatch, agent.MaxBatch))
	flags.BoolVar(&f.oneByOne, "one-by-one", false,
		"start the program for each event by itself, so up to --batch times in one wake")
	f.addHandoffFlags(cmd)
	return f
}

func (f *agentFlags) chosen() int {
	count := 0
	for _, set := range []bool{f.echo, f.claude, f.codex, f.bb, f.exec != ""} {
		if set {
			count++
		}
	}
	return count
}

// build returns the chosen agent, which still needs its hub and subscription. It emits to hub, if at all.
func (f *agentFlags) build(cmd *cobra.Command, hub *client.Client, arguments []string,
	withheld ...string) (*agent.Agent, error) {
	switch {
	case cmd.Flags().Changed("batch") && (f.batch < 1 || f.batch > agent.MaxBatch):
		return nil, fmt.Errorf("--batch must be from 1 to %d", agent.MaxBatch)
	case f.instructions != "" && !f.claude && !f.codex && !f.bb:
		return nil, errors.New("--instructions is for --claude, --codex and --bb")
	case f.echo && len(arguments) > 0:
		return nil, errors.New("--echo takes no arguments after --")
	case f.echo && handoffFlagGiven(cmd):
		return nil, errors.New("--echo emits nothing, so it takes no --emit-key or --max-depth")
	}
	withheld = append(slices.Clip(withheld), f.key(), os.Getenv(emitKeyVariable))
	programs := agent.Programs{Instructions: f.instructions, Withheld: withheld}
	if path, isFile := strings.CutPrefix(f.instructions, "@"); isFile {
		text, err := userfile.Read(path, maxInstructionsBytes)
		if err != nil {
			return nil, fmt.Errorf("--instructions: %w", err)
		}
		programs.Instructions = strings.ReplaceAll(string(text), "\r\n", "\n")
	}

	a := &agent.Agent{Batch: f.batch, OneByOne: f.oneByOne}
	var err error
	switch {
	case f.echo:
		a.Handle, a.OneByOne, a.Batch = agent.Echo(cmd.OutOrStdout()), true, cmp.Or(f.batch, agent.MaxBatch)
	case f.claude:
		a.Handle, err = programs.Claude(arguments...)
	case f.codex:
		a.Handle, err = programs.Codex(arguments...)
	case f.bb:
		a.Handle, err = programs.BB(arguments...)
	default:
		a.Handle, err = programs.Exec(withArguments(f.exec, arguments)), findProgram("--exec", f.exec)
	}
	if err == nil && !f.echo {
		err = f.allowEmitting(cmd, hub, a)
	}
	if f.exec != "" && f.key() != "" && f.batch == 0 && !f.oneByOne {
		a.Batch = 1 // so that a script need not say which event it answers
	}
	if err == nil && f.triage != "" {
		a.Handle, err = programs.Triage(f.triage, a.Handle), findProgram("--triage", f.triage)
	}
	if err == nil {
		err = addEffects(a)
	}
	return a, err
}

// secretsInEnvironment are the values that open the hub or its database.
// A shell that starts a watcher has often started the hub too.
func secretsInEnvironment() []string {
	secrets := []string{os.Getenv("WAKE_TOKEN"), os.Getenv("WAKE_OPERATOR_TOKEN")}
	if db := os.Getenv("WAKE_DB"); strings.Contains(db, "://") {
		secrets = append(secrets, db)
	}
	return secrets
}

func withArguments(line string, arguments []string) string {
	return strings.TrimSpace(strings.TrimSpace(line) + " " + textsafe.ShellCommand(arguments...))
}

var plainProgram = regexp.MustCompile(`^\s*([\w./+-]+)(\s+[^\s(]|\s*$)`)

// findProgram reports a shell command that starts with a program that is not there, which would fail at every wake.
func findProgram(flag, line string) error {
	if strings.TrimSpace(line) == "" {
		return fmt.Errorf("%s is empty", flag)
	}
	word := plainProgram.FindStringSubmatch(line)
	if word != nil && runtime.GOOS != "windows" && procgroup.Shell("command -v -- "+word[1]).Run() != nil {
		return fmt.Errorf("%s: cannot find the program %s", flag, word[1])
	}
	return nil
}

// onlyAfterDash refuses arguments that do not follow --.
func onlyAfterDash(cmd *cobra.Command, arguments []string) error {
	if len(arguments) > 0 && cmd.ArgsLenAtDash() != 0 {
		return fmt.Errorf("unexpected argument %q: quote a command as one word, "+
			"and put the agent's own arguments after --", arguments[0])
	}
	return nil
}

// untilHangup also ends ctx when the terminal closes, which an agent in a process group of its own would survive.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) { // under nohup
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

func agentCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:  "agent --echo | --claude | --codex | --bb | --exec CMD [flags] [-- agent arguments]",
		Args: onlyAfterDash,
	}
	flags := addAgentFlags(cmd)
	hub := new(hubFlags).withCACert(cmd)
	cmd.RunE = func(cmd *cobra.Command, arguments []string) error {
		if flags.chosen() != 1 {
			return errors.New("choose one of --echo, --claude, --codex, --bb and --exec")
		}
		var ping client.Ping
		if json.Unmarshal([]byte(os.Getenv("WAKE_PING")), &ping) != nil || ping.Hub == "" || ping.Subscription == "" {
			return errors.New("WAKE_PING holds no ping: a watcher starts this command (see `wake watch --help`)")
		}
		// No saved token is looked up: the ping, not the user, names this hub.
		pinging, err := hub.newClient(ping.Hub, os.Getenv("WAKE_TOKEN"))
		if err != nil {
			return err
		}
		a, err := flags.build(cmd, pinging, arguments, secretsInEnvironment()...)
		if err != nil {
			return err
		}
		a.Hub, a.Subscription = pinging, ping.Subscription
		ctx, stop := untilHangup(cmd.Context())
		defer stop()
		stopWritingWith(ctx, cmd)
		a.Log = log.New(cmd.ErrOrStderr(), "", log.LstdFlags)
		return adviseCACert(a.RunFor(ctx, ping.Wake))
	}
	return cmd
}
