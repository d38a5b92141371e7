package operate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func resetCommand() *cobra.Command {
	t := new(target)
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Close a circuit now",
		Long: `Close the circuits of a command or group in each process, and empty their windows.
The token comes from $RESILIENT_TOKEN.`,
		Example:           "  resilient reset payments",
		Args:              cli.Operands(1, 1, "give one name"),
		ValidArgsFunction: completeOperands(t.names, nil),
		RunE: cli.EscapeErrors(func(cmd *cobra.Command, args []string) error {
			after, err := t.change(cmd.Context(), adminapi.Reset, adminapi.Intent{Scope: t.scope(args[0])})
			if err != nil {
				return err
			}
			if err = forcedOpen(after.Find("circuit.mode")); err == nil && after.Change.Has(adminapi.Arrived) {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "closed the circuits of %s\n", cli.Escape(cmp.Or(after.Group, args[0])))
			}
			return errors.Join(err, t.report(cmd, after.Change))
		}),
	}
	t.Add(cmd)
	return cmd
}

// forcedOpen returns an error if mode keeps the circuit open in any process.
func forcedOpen(mode adminapi.Setting) error {
	where := ""
	if i := slices.IndexFunc(mode.Variants, func(v adminapi.Variant) bool { return v.Value == "force_open" }); i >= 0 {
		where = " in " + someOf(mode.Variants[i].Processes)
	} else if mode.Value != "force_open" {
		return nil
	}
	return cli.Failure{Err: fmt.Errorf("the circuit stays open%s, because circuit.mode is force_open: unset that key, or set it to auto", where)}
}
