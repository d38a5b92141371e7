package operate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func unsetCommand() *cobra.Command {
	return changeCommand(&cobra.Command{
		Use:   "unset NAME [KEY...]",
		Short: "Remove values, so that the levels below apply again",
		Long:  "Remove what set, enable and disable gave the keys, or with no KEY all of NAME's.\nFor a command, what was set on its group stays." + changeHelp,
		Example: `  resilient unset users.get timeout.limit
  resilient unset '*'
  resilient unset users.get --etcd etcd://localhost`,
		Args: cli.Operands(1, cli.AnyNumber, "give a name"),
	}, completeKeys, func(cmd *cobra.Command, t *target, args []string) error {
		after, err := t.change(cmd.Context(), adminapi.Unset, adminapi.Intent{Scope: t.scope(args[0]), Keys: args[1:]})
		if err != nil {
			return err
		}
		noteWhatStays(cmd, after.Settings, args[1:])
		if removed := removedKeys(after); len(removed.Settings) > 0 {
			err = printSettings(cmd.OutOrStdout(), removed)
		} else if after.Change.Complete {
			err = cli.Failure{Err: errors.New("nothing was set there to remove; resilient get shows the level that sets each key")}
		}
		return errors.Join(err, t.report(cmd, after.Change))
	})
}

// noteWhatStays says which of the keys an unset has left set, because they were set
// for another name, or in a document that it did not edit.
func noteWhatStays(cmd *cobra.Command, after adminapi.Settings, keys []string) {
	picked, _ := pickSettings(after, keys) // the unset has accepted the keys
	for _, s := range picked {
		where := fmt.Sprintf("%q", s.SetFor.Name)
		if s.SetFor.IsGroup && slices.Contains(after.Members, s.SetFor.Name) {
			where += " --group"
		}
		store, _, _ := strings.Cut(s.Level, " ")
		switch isStored := store == config.Etcd.String() || store == config.Redis.String(); {
		case isStored && !s.Overridden:
			cli.PrintNote(cmd, fmt.Sprintf("%s is %s by a value that stays in %s: resilient get --%[3]s shows where", s.Key, s.Value, store))
		case !isStored && s.SetFor.Name != "":
			cli.PrintNote(cmd, fmt.Sprintf("%s is %s by an override that stays: to remove that, run resilient unset %s %[1]s", s.Key, s.Value, where))
		}
		if len(keys) > 0 && len(s.Differing) > 0 {
			cli.PrintNote(cmd, fmt.Sprintf("%s has another value in %s", s.Key, someOf(s.Differing)))
		}
	}
}

// removedKeys returns, as they now are, the keys that have lost an override or a stored value.
func removedKeys(after adminapi.Changed) (removed adminapi.Settings) {
	lost := make(map[string]bool)
	for _, e := range after.Change.Stored {
		lost[e.Key] = true
	}
	for _, r := range after.Change.Processes {
		for _, e := range r.Effects {
			lost[e.Key] = lost[e.Key] || r.Fate == adminapi.Arrived
		}
	}
	for _, key := range config.Keys() {
		if now := after.Find(key.Name); lost[key.Name] && now.Key != "" {
			removed.Settings = append(removed.Settings, now)
		} else if lost[key.Name] {
			removed.Settings = append(removed.Settings, adminapi.Setting{Key: key.Name, Value: "-", Level: "removed"})
		}
	}
	return removed
}
