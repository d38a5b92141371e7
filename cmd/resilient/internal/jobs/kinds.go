package jobs

import (
	"context"
	"fmt"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
)

func jobsStatsCommand() *cobra.Command {
	var (
		store  jobStoreFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:     "stats",
		Short:   "Count the jobs of each kind",
		Long:    "Show for each kind how many jobs are in each state, how long the oldest due job\nhas waited for a worker, and whether the kind is paused.",
		Example: "  resilient jobs stats",
		Args:    cli.Operands(0, 0, "it takes no argument"),
		RunE: store.run(func(cmd *cobra.Command, _ []string, s *jobStore) error {
			stats, err := s.queue.Stats(cmd.Context())
			if err != nil {
				return err
			}
			if !asJSON {
				return printStats(cmd, s, stats)
			}
			for _, kind := range stats {
				if err := cli.PrintJSONLine(cmd.OutOrStdout(), kind); err != nil {
					return err
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each kind")
	store.add(cmd)
	return cmd
}

func printStats(cmd *cobra.Command, s *jobStore, stats []durable.KindStats) error {
	if len(stats) == 0 {
		fmt.Fprintln(cmd.ErrOrStderr(), "no jobs found in", s.name)
		return nil
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "KIND\tWAITING\tRUNNING\tSUCCEEDED\tFAILED\tCANCELED\tOLDEST DUE\tPAUSED")
	for _, kind := range stats {
		cells, oldest, paused := []string{kind.Kind}, "-", "no"
		for _, state := range []durable.State{durable.Waiting, durable.Running, durable.Succeeded, durable.Failed, durable.Canceled} {
			cells = append(cells, fmt.Sprint(kind.Jobs[state]))
		}
		if !kind.OldestDue.IsZero() {
			oldest = jobDuration(time.Since(kind.OldestDue)) + " ago"
		}
		if kind.Paused {
			paused = "yes"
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
	}, (*durable.Queue).Pause, func(before durable.KindStats) string {
		if before.Kind == "" {
			return "is paused, but the store has no job of that kind: `resilient jobs stats` has the names"
		}
		return "is paused"
	})
}

func jobsResumeCommand() *cobra.Command {
	return jobsKindCommand(&cobra.Command{
		Use:     "resume KIND...",
		Short:   "Let workers start jobs of a paused kind again",
		Example: "  resilient jobs resume charge",
	}, (*durable.Queue).Resume, func(before durable.KindStats) string {
		if !before.Paused {
			return "was not paused"
		}
		return "is resumed"
	})
}

// jobsKindCommand applies change to each kind. done words the outcome, so that a misspelt kind shows.
func jobsKindCommand(cmd *cobra.Command, change func(*durable.Queue, context.Context, string) error, done func(before durable.KindStats) string) *cobra.Command {
	var store jobStoreFlags
	cmd.Args = cli.Operands(1, cli.AnyNumber, "give a kind: `resilient jobs stats` has them")
	cmd.RunE = store.run(func(cmd *cobra.Command, kinds []string, s *jobStore) error {
		stats, err := s.queue.Stats(cmd.Context())
		if err != nil {
			return err
		}
		before := map[string]durable.KindStats{}
		for _, kind := range stats {
			before[kind.Kind] = kind
		}
		for _, kind := range kinds {
			if err := change(s.queue, cmd.Context(), kind); err != nil {
				return err
			}
			fmt.Fprintln(cmd.OutOrStdout(), "kind", kind, done(before[kind]))
		}
		return nil
	})
	store.add(cmd)
	return cmd
}
