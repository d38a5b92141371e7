package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/check"
)

func getCommand() *cobra.Command {
	var asJSON, changed bool
	cmd := settingsCommand(&cobra.Command{
		Use:   "get NAME [KEY|FEATURE...]",
		Short: "Show settings, and the level that set each",
		Long: `Show the settings in force for a command, a group or '*', and the level that set
each. With --etcd or --redis and no --addr, show what the document says of NAME, or
with no NAME all of it.`,
		Example: `  resilient get users.get
  resilient get users.get retry timeout.limit
  resilient get users.get --changed
  resilient get --etcd etcd://localhost`,
		Args: cli.Operands(0, cli.AnyNumber, ""),
	}, new(target), completeKeys, func(cmd *cobra.Command, t *target, args []string) error {
		if len(args) == 0 {
			return t.printDocument(cmd, asJSON)
		}
		all, err := t.get(cmd.Context(), args[0], args[1:])
		if err != nil {
			return err
		}
		all.Settings = slices.DeleteFunc(all.Settings, func(s adminapi.Setting) bool {
			return changed && s.Level == config.BuiltIn.String() && len(s.Variants) == 0
		})
		noteMissed(cmd, all.Missed)
		if asJSON {
			return cli.PrintJSONLine(cmd.OutOrStdout(), all)
		}
		noteHiddenStored(cmd, all)
		return printSettings(cmd.OutOrStdout(), all)
	})
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&changed, "changed", false, "leave out the keys that have their built-in value")
	return cmd
}

func (t *target) printDocument(cmd *cobra.Command, asJSON bool) error {
	if !t.store.Given() || asJSON {
		return errors.New("name a command, a group or '*'; resilient status lists them")
	}
	doc, err := t.Editor.Get(cmd.Context())
	if err != nil {
		return err
	}
	return printDocument(cmd.OutOrStdout(), doc)
}

// get returns the settings that the keys and features name.
func (t *target) get(ctx context.Context, name string, wanted []string) (adminapi.Settings, error) {
	read := t.inForce
	if t.store.Given() && !t.Given() {
		read = t.section
	}
	all, err := read(ctx, name)
	if err == nil {
		all.Settings, err = pickSettings(all, wanted)
	}
	return all, err
}

// noteHiddenStored names the values that are stored for the scope, but are not in force.
func noteHiddenStored(cmd *cobra.Command, all adminapi.Settings) {
	for _, v := range all.Stored {
		if s := all.Find(v.Key); v.Scope == all.Scope && s.Key != "" && s.Value != v.Value {
			cli.PrintNote(cmd, fmt.Sprintf("%s holds %s=%s, which is not in force", v.Store, v.Key, v.Value))
		}
	}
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
		if _, err := config.LookupKey(word); !found && err != nil && !slices.Contains(featureNames(), spelled) {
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
