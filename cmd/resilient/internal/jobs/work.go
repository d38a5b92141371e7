package jobs

import (
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
)

func workCommand() *cobra.Command {
	var (
		store           jobStoreFlags
		forever, asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "work",
		Short: "Finish the stored jobs of repeat and serve",
		Long: `Work on the stored jobs of "resilient repeat" and "resilient serve" until none is
left, taking over those whose process died. Any number of workers may share a
store. A job whose secret header or webhook is missing from this environment is
reported and left for a worker that has it.

` + notifierHelp + `

Exit status: 0 if every job that it finished succeeded, 1 if one gave up, 2 for
anything else, such as a job that it had to leave. With --forever, 0 once stopped.`,
		Example: `  resilient work
  resilient work --forever --store etcd://etcd-1:2379,etcd-2:2379,etcd-3:2379 --json`,
		Args: cli.Operands(0, 0, "it takes no argument: name the store with --store"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			notifiers, err := notifiersFromEnv()
			if err != nil {
				return err
			}
			s, err := store.open(cmd.Context(), storeUse(forever))
			if err != nil {
				return err
			}
			defer s.close()
			for _, kind := range []string{repeat.DefaultKind, servedKind} {
				if _, err := repeat.New(s.queue, repeat.Options{Kind: kind, Notifiers: notifiers}); err != nil {
					return err
				}
			}
			log := newJobLog(cmd, asJSON)
			defer s.abortAtSecondSignal(cmd.Context(), log)()
			s.queue.Subscribe(log.worker(len(notifiers) > 0))
			log.print(jobLine{Event: "working"}, "working on the jobs in "+s.name)
			if forever {
				return s.queue.Run(cmd.Context())
			}
			return drainJobs(cmd, s, log)
		},
	}
	cmd.Flags().BoolVar(&forever, "forever", false, "keep waiting for new jobs until stopped")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each event")
	store.addWithLease(cmd)
	return cmd
}

func drainJobs(cmd *cobra.Command, s *jobStore, log *jobLog) error {
	var mu sync.Mutex
	count, left := map[durable.EventKind]int{}, map[string]bool{}
	s.queue.Subscribe(func(e durable.Event) {
		mu.Lock()
		defer mu.Unlock()
		count[e.Kind]++
		if e.Kind == durable.Unreadable {
			left[e.ID] = true
		}
	}, durable.JobSucceeded, durable.JobFailed, durable.Unreadable)

	if err := s.queue.Drain(cmd.Context()); err != nil && cmd.Context().Err() != nil {
		return fmt.Errorf("%w: the unfinished jobs stay stored", errJobInterrupted)
	} else if err != nil {
		return err
	}
	mu.Lock()
	defer mu.Unlock()
	failed := count[durable.JobFailed]
	log.print(jobLine{Event: "done"}, fmt.Sprintf("done: %s succeeded here, %d gave up", countJobs(count[durable.JobSucceeded]), failed))
	switch {
	case len(left) > 0:
		return fmt.Errorf("%s had to be left alone, for the reasons above", countJobs(len(left)))
	case failed > 0:
		return cli.Failure{Err: fmt.Errorf("%s gave up: see `resilient jobs list --state failed%s`", countJobs(failed), s.flags)}
	}
	return nil
}
