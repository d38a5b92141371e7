package operate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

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
		if len(undone.Settings) > 0 {
			err = printSettings(cmd.OutOrStdout(), undone)
		} else if after.Reach == nil || len(after.Reach.Missed) == 0 {
			cli.PrintNote(cmd, "nothing was set there to undo; resilient get shows the level that sets each key")
		}
		return errors.Join(err, target.admin.report(cmd, after.Reach, false))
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
		if old.Overridden && !now.Overridden || countOverrides(after, old.Key) < countOverrides(before, old.Key) {
			undone.Settings = append(undone.Settings, now)
		}
	}
	return undone
}

// countOverrides counts those of a key, whether they are in force or not.
func countOverrides(s adminapi.Settings, key string) (n int) {
	for _, o := range s.Overrides {
		if o.Key == key {
			n++
		}
	}
	return n
}
