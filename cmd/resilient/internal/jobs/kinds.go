package jobs

import (
	"errors"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func jobsStatsCommand() *cobra.Command {
	var (
		from   sourceFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "stats",
		Short:   "Count the jobs of each kind",
		Long:    "Show for each kind how many jobs are in each state, how long the oldest due job\nhas waited for a worker, and whether the kind is paused.",
		Example: "  resilient jobs stats",
		Args:    cli.Operands(0, 0, "it takes no argument"),
		RunE: from.run(func(cmd *cobra.Command, _ []string, s source) error {
			all, err := s.Jobs(cmd.Context())
			if err != nil {
				return err
			}
			if !asJSON {
				return errors.Join(printStats(cmd, s, all.Kinds), missed(all.Missed))
			}
			for _, kind := range all.Kinds {
				if err := cli.PrintJSONLine(cmd.OutOrStdout(), kind); err != nil {
					return err
				}
			}
			return missed(all.Missed)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each kind")
	from.add(cmd)
	return cmd
}

func printStats(cmd *cobra.Command, s source, stats []adminapi.JobKind) error {
	if len(stats) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "no jobs found in", s.name)
		return nil
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tWAITING\tRUNNING\tSUCCEEDED\tFAILED\tCANCELED\tOLDEST DUE\tPAUSED")
	for _, kind := range stats {
		cells, oldest, paused := []string{kind.Kind}, "-", "no"
		for _, state := range []durable.State{durable.Waiting, durable.Running, durable.Succeeded, durable.Failed, durable.Canceled} {
			cells = append(cells, fmt.Sprint(kind.Counts[string(state)]))
		}
		if !kind.OldestDue.IsZero() {
			oldest = jobDuration(time.Since(kind.OldestDue)) + " ago"
		}
		if kind.Paused == kind.Stores {
			paused = "yes"
		} else if kind.Paused > 0 {
			paused = fmt.Sprintf("in %d of %d stores", kind.Paused, kind.Stores)
		}
		fmt.Fprintln(table, jobCells(append(cells, oldest, paused)...))
	}
	return table.Flush()
}

func jobsPauseCommand() *cobra.Command {
	return jobsKindCommand(&cobra.Command{
		Use:   "pause KIND...",
		Short: "Stop all workers from starting jobs of a kind",
		Long: `Pause kinds of job in every process that shares the store. Within a second no
new attempt begins. Attempts under way run to their end, and new jobs are stored.`,
		Example: "  resilient jobs pause charge",
	}, adminapi.Pause)
}

func jobsResumeCommand() *cobra.Command {
	return jobsKindCommand(&cobra.Command{
		Use:     "resume KIND...",
		Short:   "Let workers start jobs of a paused kind again",
		Example: "  resilient jobs resume charge",
	}, adminapi.Resume)
}

// jobsKindCommand goes on to the other kinds if one cannot be changed.
func jobsKindCommand(cmd *cobra.Command, action adminapi.Action) *cobra.Command {
	var from sourceFlags
	cmd.Args = cli.Operands(1, cli.AnyNumber, "give a kind: `resilient jobs stats` has them")
	cmd.RunE = from.run(func(cmd *cobra.Command, kinds []string, s source) error {
		before, err := s.Jobs(cmd.Context())
		if err != nil {
			return err
		}
		var problems []error
		for _, kind := range kinds {
			problems = append(problems, changeKind(cmd, s, action, kind, kindOf(before, kind)))
		}
		return errors.Join(problems...)
	})
	from.add(cmd)
	return cmd
}

func changeKind(cmd *cobra.Command, s source, action adminapi.Action, kind string, before adminapi.JobKind) error {
	after, err := s.ChangeKind(cmd.Context(), action, adminapi.KindRequest{Kind: kind})
	if err == nil {
		err = missed(after.Missed)
	}
	switch {
	case err != nil:
		return err
	case action == adminapi.Pause && before.Paused == before.Stores && before.Paused > 0:
		return cli.Failure{Err: fmt.Errorf("kind %s was paused already", kind)}
	case action == adminapi.Pause:
		fmt.Fprintln(cmd.OutOrStdout(), "kind", kind, "is paused")
	case before.Paused == 0:
		return cli.Failure{Err: fmt.Errorf("kind %s was not paused", kind)}
	default:
		fmt.Fprintln(cmd.OutOrStdout(), "kind", kind, "is resumed")
	}
	return nil
}
