package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const changeHelp = `

NAME is a command, a group, or '*' for every command. The change is an override
in each process that --addr names, until that ends. With --etcd or --redis it is
stored for every process that watches the document, and those that --addr names
are asked whether it is in force. The exit status is 1 if it missed a process, or
did nothing. The token comes from $RESILIENT_TOKEN.`

// settingsCommand completes cmd as one whose first operand is a name.
func settingsCommand(cmd *cobra.Command, t *target, rest operandCompleter, run func(*cobra.Command, *target, []string) error) *cobra.Command {
	cmd.Flags().BoolVar(&t.isGroup, "group", false, "NAME is a group, even if a command has the same name")
	cmd.ValidArgsFunction = completeOperands(t.names, rest)
	return t.complete(cmd, run)
}

// changeCommand is settingsCommand for one that changes settings.
func changeCommand(cmd *cobra.Command, rest operandCompleter, run func(*cobra.Command, *target, []string) error) *cobra.Command {
	t := new(target)
	cmd.Flags().BoolVar(&t.everywhere, "everywhere", false, "also replace the values that the groups and commands within NAME have for these keys")
	cmd.Flags().BoolVar(&t.create, "create", false, "store the change in etcd or Redis, though no process is known to watch the document")
	return settingsCommand(cmd, t, rest, run)
}

func setCommand() *cobra.Command {
	return changeCommand(&cobra.Command{
		Use:   "set NAME KEY=VALUE...",
		Short: "Change settings while calls run",
		Long:  "Change settings while calls run. All are applied, or none." + changeHelp,
		Example: `  resilient set users.get timeout.limit=1s retry.max_attempts=5
  resilient set payments circuit.mode=force_open
  resilient set users.get circuit.failure_rate=30% --etcd etcd://localhost
  resilient set users.get ratelimit.rate=500 --redis redis://localhost`,
		Args: cli.Operands(2, cli.AnyNumber, "give a name and at least one KEY=VALUE"),
	}, completeAssignments, func(cmd *cobra.Command, t *target, args []string) error {
		values := make(map[string]string)
		for _, arg := range args[1:] {
			key, value, ok := strings.Cut(arg, "=")
			if !ok {
				return fmt.Errorf("%.64q is not KEY=VALUE: write one such as timeout.limit=1s, and '*' in quotes", arg)
			} else if _, again := values[key]; again {
				return fmt.Errorf("%.64q is given twice: keep one", key)
			}
			values[key] = value
		}
		return t.setAndShow(cmd, args[0], values)
	})
}

// switchCommand makes enable or disable.
func switchCommand(verb, state string) *cobra.Command {
	return changeCommand(&cobra.Command{
		Use:     verb + " NAME FEATURE...",
		Short:   "Switch features " + state,
		Long:    "Switch features " + state + ". They are:\n  " + strings.Join(featureNames(), ", ") + changeHelp,
		Example: fmt.Sprintf("  resilient %s users.get retry\n  resilient %[1]s '*' retry hedge\n  resilient %[1]s users.get cache --etcd etcd://localhost", verb),
		Args:    cli.Operands(2, cli.AnyNumber, "give a name and at least one feature"),
	}, completeFeatures, func(cmd *cobra.Command, t *target, args []string) error {
		values := make(map[string]string)
		for _, arg := range args[1:] {
			feature, err := config.ParseFeature(arg)
			if err != nil {
				return cli.Failure{Err: err}
			}
			values[feature.Key()] = state
		}
		return t.setAndShow(cmd, args[0], values)
	})
}

func (t *target) setAndShow(cmd *cobra.Command, name string, values map[string]string) error {
	after, err := t.change(cmd.Context(), adminapi.Set, adminapi.Intent{Scope: t.scope(name), Values: values})
	if err != nil {
		return err
	}
	all := after.Settings
	all.Settings, _ = pickSettings(all, after.Change.Named()) // the set has accepted the keys
	if len(after.Change.Processes) == 0 && name == adminapi.EveryCommand {
		cli.PrintNote(cmd, "in a fleet's document '*' is the defaults, and a value in a command's code wins over those: add --everywhere and --addr to replace it too")
	}
	if len(all.Members) > 1 && !all.IsGroup && slices.ContainsFunc(all.Settings, func(s adminapi.Setting) bool { return s.Shared }) {
		cli.PrintNote(cmd, fmt.Sprintf("this changes every command of group %q", all.Group))
	}
	idle := 0
	for _, s := range all.Settings {
		if t.noteIdle(cmd, all, s) {
			idle++
		}
	}
	err = errors.Join(printSettings(cmd.OutOrStdout(), all), t.report(cmd, after.Change))
	if err == nil && idle == len(values) {
		return cli.Failure{Err: errors.New("the change was made, but has no effect")}
	}
	return err
}

// noteIdle says where a value that was set does not act, and reports whether it acts nowhere.
func (t *target) noteIdle(cmd *cobra.Command, all adminapi.Settings, s adminapi.Setting) bool {
	switch {
	case s.Value == "true" && s.Key == config.Chaos.Key() && t.forbidsChaos(cmd.Context()):
		cli.PrintNote(cmd, "the program does not allow chaos, so nothing is injected: it needs command.AllowChaos")
		return true
	case s.Value == "true" && s.Lacks != "":
		cli.PrintNote(cmd, s.Key+" has no effect: the code must "+s.Lacks)
		return s.Key != config.Retry.Key() // what was never sent is still retried
	case len(s.Differing) > 0:
		cli.PrintNote(cmd, fmt.Sprintf("%s keeps another value in %s: add --everywhere to replace it", s.Key, someOf(s.Differing)))
		return len(s.Differing) == len(all.Members)
	}
	return false
}

func (t *target) forbidsChaos(ctx context.Context) bool {
	status, err := t.status(ctx, "")
	return err == nil && len(status.Fleet.Processes) > 0 && !status.AllowsChaos
}
