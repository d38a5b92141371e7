package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/setting"
)

const changeHelp = `

NAME is a command, a group, or '*' for every command. The change is an override
in each process that --addr names, until that ends, and the exit status is not 0
if one was missed. The token comes from $RESILIENT_TOKEN. With
--etcd or --redis it is stored for every process that watches the document, and
'*' is the document's defaults, which a command's own settings beat.`

// settingsCommand completes cmd as one whose first operand is a name.
func settingsCommand(cmd *cobra.Command, rest operandCompleter, run func(*cobra.Command, *settingsTarget, []string) error) *cobra.Command {
	target := new(settingsTarget)
	target.addFlags(cmd)
	cmd.ValidArgsFunction = completeOperands(target.names, rest)
	cmd.RunE = cli.EscapeErrors(func(cmd *cobra.Command, args []string) error { return run(cmd, target, args) })
	return cmd
}

// changeCommand is settingsCommand for one that changes settings.
func changeCommand(cmd *cobra.Command, rest operandCompleter, run func(*cobra.Command, *settingsTarget, []string) error) *cobra.Command {
	everywhere := cmd.Flags().Bool("everywhere", false, "also remove these keys' overrides from the groups and commands within NAME")
	settingsCommand(cmd, rest, func(cmd *cobra.Command, target *settingsTarget, args []string) error {
		target.everywhere = *everywhere
		return run(cmd, target, args)
	})
	cli.ExcludeFleet(cmd, "everywhere")
	return cmd
}

func getCommand() *cobra.Command {
	var asJSON, changed bool
	cmd := settingsCommand(&cobra.Command{
		Use:   "get NAME [KEY|FEATURE...]",
		Short: "Show settings, and the level that set each",
		Long: `Show the settings in force for a command, a group or '*', and the level that set
each. With --etcd or --redis, show what the document says of NAME, or with no NAME
all of it.`,
		Example: `  resilient get users.get
  resilient get users.get retry timeout.limit
  resilient get users.get --changed
  resilient get --etcd etcd://localhost`,
		Args: cli.Operands(0, cli.AnyNumber, ""),
	}, completeKeys, func(cmd *cobra.Command, target *settingsTarget, args []string) error {
		if len(args) == 0 && (!target.fleet.Given() || asJSON) {
			return errors.New("name a command, a group or '*'; resilient status lists them")
		} else if len(args) == 0 {
			doc, err := target.editDocument(cmd.Context(), nil)
			if err != nil {
				return err
			}
			return printDocument(cmd.OutOrStdout(), doc)
		}
		all, err := target.get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		if all.Settings, err = pickSettings(all, args[1:]); err != nil {
			return err
		}
		all.Settings = slices.DeleteFunc(all.Settings, func(s adminapi.Setting) bool {
			return changed && s.Level == config.BuiltIn.String() && len(s.Variants) == 0
		})
		for _, miss := range all.Missed {
			cli.PrintNote(cmd, miss.Process+" is left out: "+miss.Error)
		}
		if asJSON {
			return cli.PrintJSONLine(cmd.OutOrStdout(), all)
		}
		return printSettings(cmd.OutOrStdout(), all)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&changed, "changed", false, "leave out the keys that have their built-in value")
	return cmd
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
	}, completeAssignments, func(cmd *cobra.Command, target *settingsTarget, args []string) error {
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
		return target.setAndShow(cmd, args[0], values)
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
	}, completeFeatures, func(cmd *cobra.Command, target *settingsTarget, args []string) error {
		values := make(map[string]string)
		for _, arg := range args[1:] {
			feature, err := setting.ParseFeature(arg)
			if err != nil {
				return cli.Failure{Err: err}
			}
			values[setting.Switch(feature)] = state
		}
		return target.setAndShow(cmd, args[0], values)
	})
}

func (t *settingsTarget) setAndShow(cmd *cobra.Command, name string, values map[string]string) error {
	all, err := t.set(cmd.Context(), name, values)
	if err != nil {
		return err
	}
	if all.Settings, err = pickSettings(all, slices.Collect(maps.Keys(values))); err != nil {
		return err
	}
	if t.fleet.Given() && name == "*" {
		cli.PrintNote(cmd, "in a fleet's document '*' is the defaults: a command whose code or section sets a key keeps its own value")
	}
	for _, s := range all.Settings {
		switch {
		case s.Value != "true":
		case s.Key == setting.Switch(config.Chaos) && t.forbidsChaos(cmd.Context()):
			cli.PrintNote(cmd, "the program does not allow chaos, so nothing is injected: it needs command.AllowChaos")
		case s.Lacks != "":
			cli.PrintNote(cmd, s.Key+" has no effect: the code must "+s.Lacks)
		}
	}
	for _, s := range all.Settings {
		if len(s.Differing) > 0 {
			cli.PrintNote(cmd, fmt.Sprintf("%s keeps another value in %s: add --everywhere to replace their overrides", s.Key, someOf(s.Differing)))
		}
	}
	if len(all.Members) > 1 && !all.IsGroup && slices.ContainsFunc(all.Settings, func(s adminapi.Setting) bool { return s.Shared }) {
		cli.PrintNote(cmd, fmt.Sprintf("this changes every command of group %q", all.Group))
	}
	return errors.Join(printSettings(cmd.OutOrStdout(), all), t.admin.report(cmd, all.Reach, true))
}

func (t *settingsTarget) forbidsChaos(ctx context.Context) bool {
	if t.fleet.Given() {
		return false
	}
	status, err := t.admin.status(ctx, "")
	return err == nil && !status.AllowsChaos
}

// pickSettings returns the settings that the keys and features name, or with none, all.
func pickSettings(all adminapi.Settings, wanted []string) ([]adminapi.Setting, error) {
	picked := make(map[string]bool)
	for _, word := range wanted {
		spelled, found := check.Fold(word), false
		for _, s := range all.Settings {
			if s.Key == spelled || strings.HasPrefix(s.Key, spelled+".") {
				picked[s.Key], found = true, true
			}
		}
		if _, err := setting.Lookup(word); !found && err != nil && !slices.Contains(featureNames(), spelled) {
			return nil, cli.Failure{Err: err}
		}
	}
	kept := append([]adminapi.Setting{}, all.Settings...) // never null in JSON
	return slices.DeleteFunc(kept, func(s adminapi.Setting) bool { return len(wanted) > 0 && !picked[s.Key] }), nil
}

// printSettings gives a key a row for each value that it has in the processes.
func printSettings(w io.Writer, all adminapi.Settings) error {
	rows := [][]string{{"KEY", "VALUE", "LEVEL"}}
	for _, s := range all.Settings {
		if len(s.Variants) == 0 {
			rows = append(rows, []string{s.Key, s.Value, s.Level, ""})
			continue
		}
		rows[0] = append(rows[0][:3], "PROCESSES")
		processes := 0
		for _, v := range s.Variants {
			processes += len(v.Processes)
		}
		rows = append(rows, []string{s.Key, s.Value, s.Level, fmt.Sprintf("%d of %d", len(s.Variants[0].Processes), processes)})
		for _, v := range s.Variants[1:] {
			rows = append(rows, []string{"", v.Value, v.Level, someOf(v.Processes)})
		}
	}
	return cli.PrintRows(w, rows)
}
