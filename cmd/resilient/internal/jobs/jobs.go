package jobs

import (
	"context"
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
)

func jobsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobs",
		Short: "Inspect, retry, cancel and pause stored jobs",
		Long: `Inspect and change the jobs in a store, also while workers run. These commands
take jobs of any kind, so they also serve programs that use the package durable.`,
		Example: `  resilient jobs list --state failed
  resilient jobs show deploy-42
  resilient jobs retry deploy-42 && resilient work`,
		Args: cli.Operands(0, 0, "the commands are list, show, stats, retry, cancel, pause, resume and schema"),
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(jobsListCommand(), jobsShowCommand(), jobsStatsCommand(),
		jobsRetryCommand(), jobsCancelCommand(), jobsPauseCommand(), jobsResumeCommand(), jobsSchemaCommand())
	return cmd
}

func jobsListCommand() *cobra.Command {
	var (
		store  jobStoreFlags
		filter durable.Filter
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List stored jobs",
		Example: `  resilient jobs list
  resilient jobs list --state failed --json | jq -r .id`,
		Args: cli.Operands(0, 0, "it takes no argument: pick jobs with --state and --kind"),
		RunE: store.run(func(cmd *cobra.Command, _ []string, s *jobStore) error {
			return listJobs(cmd, s, filter, asJSON)
		}),
	}
	cmd.Flags().StringVar((*string)(&filter.State), "state", "", "only jobs in this `state`: waiting, running, succeeded, failed or canceled")
	cmd.Flags().StringVar(&filter.Kind, "kind", "", "only jobs of this `kind`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each job")
	cli.CompleteFlag(cmd, "state", "waiting", "running", "succeeded", "failed", "canceled")
	store.add(cmd)
	return cmd
}

func listJobs(cmd *cobra.Command, s *jobStore, filter durable.Filter, asJSON bool) error {
	const block = 1000 // rows that are aligned, and held in memory, together
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	defer table.Flush()
	listed, unreadable := 0, 0
	for job, err := range s.queue.List(cmd.Context(), filter) {
		if errors.Is(err, durable.ErrUnreadable) {
			unreadable++
			cli.PrintNote(cmd, err.Error())
			continue
		} else if err != nil {
			return err
		}
		view := s.view(cmd.Context(), job)
		if asJSON {
			view.History = nil
			err = cli.PrintJSONLine(cmd.OutOrStdout(), view)
		} else {
			if listed == 0 {
				fmt.Fprintln(table, jobColumns)
			}
			fmt.Fprintln(table, view.row())
			if listed%block == block-1 {
				err = table.Flush()
			}
		}
		listed++
		if err != nil {
			return err
		}
	}
	if unreadable > 0 {
		return fmt.Errorf("%s could not be read", countJobs(unreadable))
	}
	if listed == 0 && !asJSON {
		fmt.Fprintln(cmd.ErrOrStderr(), "no jobs found in", s.name)
	}
	return table.Flush()
}

func jobsShowCommand() *cobra.Command {
	var (
		store           jobStoreFlags
		asJSON, payload bool
	)
	cmd := &cobra.Command{
		Use:   "show ID",
		Short: "Show a job and its attempts",
		Example: `  resilient jobs show deploy-42
  resilient jobs show order-7 --store /var/lib/shop/jobs.db --payload --json`,
		Args: cli.Operands(1, 1, "give one job's id: `resilient jobs list` has them"),
		RunE: store.run(func(cmd *cobra.Command, args []string, s *jobStore) error {
			job, err := s.queue.Get(cmd.Context(), args[0])
			if err != nil {
				return s.explain(err)
			}
			view := s.view(cmd.Context(), job)
			if payload && view.Plan == nil {
				view.Input, view.Result = job.Input, job.Result
			}
			if asJSON {
				return cli.PrintJSONLine(cmd.OutOrStdout(), view)
			}
			return view.describe(cmd.OutOrStdout())
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().BoolVar(&payload, "payload", false, "also print the input and result of another program's job, which may hold secrets")
	store.add(cmd)
	return cmd
}

func jobsRetryCommand() *cobra.Command {
	return jobsEditCommand(&cobra.Command{
		Use:   "retry ID...",
		Short: "Give failed or canceled jobs all their attempts anew",
		Long: `Make failed or canceled jobs due now, with all their attempts anew, at the step
where they stopped. This runs nothing: a worker does, or the same "resilient
repeat" command.`,
		Example: "  resilient jobs retry deploy-42 && resilient work",
	}, (*durable.Queue).Retry, "is waiting again, for a worker such as `resilient work`")
}

func jobsCancelCommand() *cobra.Command {
	return jobsEditCommand(&cobra.Command{
		Use:   "cancel ID...",
		Short: "Cancel jobs that are waiting or running",
		Long: `Cancel jobs. An attempt under way is stopped within a second, and no message is
sent. "resilient jobs retry" takes a canceled job up again.`,
		Example: "  resilient jobs cancel deploy-42",
	}, (*durable.Queue).Cancel, "is canceled")
}

// jobsEditCommand goes on to the other ids if one is refused.
func jobsEditCommand(cmd *cobra.Command, edit func(*durable.Queue, context.Context, string) (durable.Job, error), done string) *cobra.Command {
	var store jobStoreFlags
	cmd.Args = cli.Operands(1, cli.AnyNumber, "give a job's id: `resilient jobs list` has them")
	cmd.RunE = store.run(func(cmd *cobra.Command, ids []string, s *jobStore) error {
		var problems []error
		for _, id := range ids {
			_, err := edit(s.queue, cmd.Context(), id)
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), "job", cli.Flatten(id), done)
				continue
			}
			problems = append(problems, s.explain(err))
			if !errors.Is(err, durable.ErrNotFound) && !errors.Is(err, durable.ErrWrongState) && !errors.Is(err, durable.ErrUnreadable) {
				break
			}
		}
		return errors.Join(problems...)
	})
	store.add(cmd)
	return cmd
}

func countJobs(n int) string {
	if n == 1 {
		return "1 job"
	}
	return fmt.Sprint(n, " jobs")
}
