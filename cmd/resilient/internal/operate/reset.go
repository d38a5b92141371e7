package operate

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

func resetCommand() *cobra.Command {
	client := new(adminClient)
	cmd := &cobra.Command{
		Use:   "reset NAME",
		Short: "Close a circuit now",
		Long: `Close the circuits of a command or group in each process, and empty their windows.
The token comes from $RESILIENT_TOKEN.`,
		Example:           "  resilient reset payments",
		Args:              cli.Operands(1, 1, "give one name"),
		ValidArgsFunction: completeOperands(client.names, nil),
		RunE: cli.EscapeErrors(func(cmd *cobra.Command, args []string) error {
			all, err := cli.Ask(cmd.Context(), &client.Processes, func(f *fleet.Fleet) (adminapi.Settings, error) {
				return f.Reset(cmd.Context(), adminapi.ResetRequest{Scope: config.Scope{Name: args[0]}})
			})
			if err != nil {
				return err
			}
			if err = forcedOpen(all.Find("circuit.mode")); err == nil {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "closed the circuits of %s\n", cli.Escape(all.Group))
			}
			return errors.Join(err, client.report(cmd, all.Reach, false))
		}),
	}
	client.Add(cmd)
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
