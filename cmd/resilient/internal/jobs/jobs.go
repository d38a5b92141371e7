package jobs

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
)

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "Inspect, retry, cancel and pause stored jobs",
		Long: `Inspect and change jobs of any kind, also while workers run: in their store, or
with --addr through the admin handlers of a program that uses the package durable.`,
		Example: `  resilient jobs list --state failed
  resilient jobs show deploy-42
  resilient jobs retry --kind charge --state failed --addr http://localhost:8080/admin`,
		Args: cli.Operands(0, 0, "the commands are list, show, stats, retry, cancel, pause, resume and schema"),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(jobsListCommand(), jobsShowCommand(), jobsStatsCommand(),
		jobsRetryCommand(), jobsCancelCommand(), jobsPauseCommand(), jobsResumeCommand(), jobsSchemaCommand())
	return cmd
}

// addFilterFlags gives cmd --kind and --state. which begins their help.
func addFilterFlags(cmd *cobra.Command, kind, state *string, which string, states ...string) {
	cmd.Flags().StringVar(kind, "kind", "", which+" of this `kind`")
	cmd.Flags().StringVar(state, "state", "", which+" in this `state`: "+strings.Join(states, ", "))
	cli.CompleteFlag(cmd, "state", states...)
}

func jobsShowCommand() *cobra.Command {
	var (
		from            sourceFlags
		asJSON, payload bool
	)
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a job and its attempts",
		Example: `  resilient jobs show deploy-42
  resilient jobs show order-7 --store /var/lib/shop/jobs.db --payload --json`,
		Args: cli.Operands(1, 1, "give one job's id: `resilient jobs list` has them"),
		RunE: from.run(func(cmd *cobra.Command, args []string, s source) error {
			view, err := s.get(cmd.Context(), args[0])
			switch {
			case err != nil:
				return err
			case !payload:
				view = view.withoutPayloads()
			case view.Input == nil && view.Plan == nil:
				cli.PrintNote(cmd, "the program does not show payloads: read the job with --store")
			}
			if asJSON {
				return cli.PrintJSONLine(cmd.OutOrStdout(), view)
			}
			return view.describe(cmd.OutOrStdout())
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&payload, "payload", false, "also print the input and result of another program's job, which may hold secrets")
	from.add(cmd)
	return cmd
}

func countJobs(n int) string {
	if n == 1 {
		return "1 job"
	}
	return fmt.Sprint(n, " jobs")
}
