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
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

const changeHelp = `

NAME is a command, a group, or '*' for every command. The change is an override
in one process, until that ends; the token comes from $RESILIENT_TOKEN. With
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
		all.Settings = slices.DeleteFunc(all.Settings, func(s adminapi.Setting) bool { return changed && s.Level == config.BuiltIn.String() })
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
	return printSettings(cmd.OutOrStdout(), all)
}

// someOf names the first few commands, and counts the rest.
func someOf(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func (t *settingsTarget) forbidsChaos(ctx context.Context) bool {
	if t.fleet.Given() {
		return false
	}
	status, err := t.admin.status(ctx, "")
	return err == nil && !status.AllowsChaos
}

func unsetCommand() *cobra.Command {
	return changeCommand(&cobra.Command{
		Use:   "unset NAME [KEY...]",
		Short: "Undo changes, so that the levels below apply again",
		Long:  "Undo what set, enable and disable did to the keys, or with no KEY to all of NAME's.\nFor a command, what was set on its group stays." + changeHelp,
		Example: `  resilient unset users.get timeout.limit
  resilient unset '*'
  resilient unset users.get --etcd etcd://localhost`,
		Args: cli.Operands(1, cli.AnyNumber, "give a name"),
	}, completeKeys, func(cmd *cobra.Command, target *settingsTarget, args []string) error {
		before, err := target.get(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		after, err := target.unset(cmd.Context(), args[0], args[1:])
		if err != nil {
			return err
		}
		noteOthersOverrides(cmd, after, args[1:])
		undone := removedOverrides(before, after)
		if len(undone.Settings) == 0 {
			cli.PrintNote(cmd, "nothing was set there to undo; resilient get shows the level that sets each key")
			return nil
		}
		return printSettings(cmd.OutOrStdout(), undone)
	})
}

// noteOthersOverrides says which of the keys an unset has left overridden,
// because they were set for another name.
func noteOthersOverrides(cmd *cobra.Command, after adminapi.Settings, keys []string) {
	picked, _ := pickSettings(after, keys) // the unset has accepted the keys
	for _, s := range picked {
		where := fmt.Sprintf("%q", s.SetFor.Name)
		if s.SetFor.IsGroup && slices.Contains(after.Members, s.SetFor.Name) {
			where += " --group"
		}
		if s.SetFor.Name != "" {
			cli.PrintNote(cmd, fmt.Sprintf("%s is %s by an override that stays: to remove that, run resilient unset %s %[1]s", s.Key, s.Value, where))
		}
	}
}

// removedOverrides returns, as they are after, the keys that have lost an override.
func removedOverrides(before, after adminapi.Settings) (undone adminapi.Settings) {
	for _, old := range before.Settings {
		now := adminapi.Setting{Key: old.Key, Value: "-", Level: "removed"}
		if i := slices.IndexFunc(after.Settings, func(s adminapi.Setting) bool { return s.Key == old.Key }); i >= 0 {
			now = after.Settings[i]
		}
		if old.Overridden && !now.Overridden || lostOverride(after.Receipt, old.Key) {
			undone.Settings = append(undone.Settings, now)
		}
	}
	return undone
}

// lostOverride reports whether a change removed an override of key, even one that was not in force.
func lostOverride(r *adminapi.Receipt, key string) bool {
	count := func(list []config.Assignment) int {
		return len(slices.DeleteFunc(slices.Clone(list), func(a config.Assignment) bool { return a.Key != key }))
	}
	return r != nil && count(r.After) < count(r.Before)
}

func resetCommand() *cobra.Command {
	client := new(adminClient)
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Close a circuit now",
		Long: `Close the circuits of a command or group in one process, and empty their windows.
The token comes from $RESILIENT_TOKEN.`,
		Example:           "  resilient reset payments",
		Args:              cli.Operands(1, 1, "give one name"),
		ValidArgsFunction: completeOperands(client.names, nil),
		RunE: cli.EscapeErrors(func(cmd *cobra.Command, args []string) error {
			all, err := postChange(cmd.Context(), client, adminapi.PathReset, adminapi.ResetRequest{Scope: config.Scope{Name: args[0]}})
			if err != nil {
				return err
			}
			if slices.ContainsFunc(all.Settings, func(s adminapi.Setting) bool { return s.Key == "circuit.mode" && s.Value == "force_open" }) {
				return cli.Failure{Err: errors.New("the circuit stays open, because circuit.mode is force_open: unset that key, or set it to auto")}
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "closed the circuits of %s\n", cli.Escape(all.Group))
			return err
		}),
	}
	client.addFlags(cmd)
	return cmd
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

func printSettings(w io.Writer, all adminapi.Settings) error {
	rows := [][]string{{"KEY", "VALUE", "LEVEL"}}
	for _, s := range all.Settings {
		rows = append(rows, []string{s.Key, s.Value, s.Level})
	}
	return cli.PrintRows(w, rows)
}
