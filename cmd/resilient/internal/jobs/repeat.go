package jobs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
)

var errJobInterrupted = errors.New("interrupted")

type repeatFlags struct {
	plan        repeat.Plan
	until, then callFlags
	id, thenURL string
	json        bool
	store       jobStoreFlags
}

func repeatCommand() *cobra.Command {
	var f repeatFlags
	cmd := &cobra.Command{
		Use:   "repeat URL",
		Short: "Request a URL until it succeeds, through crashes and restarts",
		Long: `Request URL until the answer is 2xx; any other is retried, 4xx too. Then request
the --then URL in the same way, with attempts, headers and a body of its own.

The job is stored. After Ctrl-C or a crash, the same command with the same --id
goes on with its count and its schedule, and so does "resilient work". For an id
that has finished, it reports the outcome and requests nothing.

` + notifierHelp + `

Exit status: 0 on success, 1 if it gave up, 2 for anything else.`,
		Example: `  # Wait up to 5 minutes for a service
  resilient repeat http://localhost:8080/health --max-attempts 60 --wait 5s

  # Once the export is done, start the import
  resilient repeat https://example.com/exports/42 --expect-text '"state":"done"' \
    --then https://example.com/imports --then-method POST --id import-42

  # Deliver a file for a day, with a token that is not stored
  export AUTH="Bearer $TOKEN"
  resilient repeat https://example.com/orders --body-file order.json \
    -H 'Content-Type: application/json' --secret-header Authorization=AUTH \
    --backoff exponential --max-attempts 32 --id order-7`,
		Args:              cli.Operands(1, 1, "give one URL, in quotes if it has & or ?, and a second one after --then"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, args []string) error { return f.run(cmd, args[0]) },
	}
	cmd.Flags().StringVar(&f.thenURL, "then", "", "`URL` to request once the first has succeeded")
	cmd.Flags().StringVar(&f.id, "id", "", "the job's `id`, by which it is resumed (default: a new one)")
	addScheduleFlags(cmd, &f.plan)
	f.until.add(cmd, "")
	f.then.add(cmd, "then-")
	cmd.Flags().BoolVar(&f.json, "json", false, "print a line of JSON for each event")
	f.store.addWithLease(cmd)
	return cmd
}

func (f *repeatFlags) resolve(cmd *cobra.Command, url string) (plan repeat.Plan, err error) {
	plan = f.plan
	if err := checkScheduleFlags(plan); err != nil {
		return plan, err
	}
	if f.until.bodyFile == "-" && f.then.bodyFile == "-" {
		return plan, errors.New("standard input can be the body of only one request")
	}
	plan.Until, err = f.until.resolve(cmd, url)
	if err != nil {
		return plan, err
	}
	plan.Then, err = f.then.resolve(cmd, f.thenURL)
	if err != nil {
		return plan, err
	}
	return plan, plan.Validate()
}

func (f *repeatFlags) run(cmd *cobra.Command, url string) error {
	plan, err := f.resolve(cmd, url)
	if err != nil {
		return err
	}
	notifiers, err := notifiersFromEnv()
	if err != nil {
		return err
	}
	ctx := cmd.Context()
	s, err := f.store.open(ctx, mayCreate)
	if err != nil {
		return err
	}
	defer s.close()
	repeater, err := repeat.New(s.queue, repeat.Options{Notifiers: notifiers})
	if err != nil {
		return err
	}
	id := cmp.Or(f.id, newJobID())
	before, err := s.queue.Get(ctx, id)
	if err != nil && !errors.Is(err, durable.ErrNotFound) {
		return err
	}

	p := &repeatProgress{log: newJobLog(cmd, f.json), id: id, plan: plan, messages: len(notifiers) > 0}
	stop := p.watch(ctx, s.queue, before)
	defer s.abortAtSecondSignal(ctx, p.log)()
	// Stopped by Close, Do waits for a request under way, and so has its outcome to print.
	defer context.AfterFunc(ctx, func() { s.queue.Close() })()
	result, err := repeater.Do(context.WithoutCancel(ctx), id, plan)
	stop(result.Job)
	if result.ID == "" && ctx.Err() == nil {
		return err
	}
	return p.finish(s, result, before.State.Finished(), ctx.Err() != nil, err)
}

// finish prints how the run ended, and returns what the user can do about it.
func (p *repeatProgress) finish(s *jobStore, result durable.Result[repeat.Answer], already, interrupted bool, err error) error {
	line := jobLine{ID: p.id, Status: result.Value.Status}
	job, earlier := "job "+p.id, ""
	if already {
		earlier = " earlier, at " + jobTime(result.Finished) + ", so nothing was requested"
	}
	switch result.State {
	case durable.Succeeded:
		line.Event = string(durable.JobSucceeded)
		p.log.print(line, job+" succeeded"+earlier)
		return err
	case durable.Failed:
		last := result.Failure.Last
		line.Event, line.Step, line.Attempt, line.Error = string(durable.JobFailed), last.Step, last.Number, last.Error
		text := fmt.Sprintf("%s gave up%s: attempt %d of %s: %s", job, earlier, last.Number, p.plan.Call(last.Step), last.Error)
		if unsent := result.Failure.GiveUpError; unsent != "" {
			text += "; its message was not sent: " + unsent
		}
		err = cli.Failure{Err: errors.New(cli.Flatten(text) + s.advice("To try again, run %s, then this command with --id %s", "retry", p.id))}
	case durable.Canceled:
		line.Event = string(durable.JobCanceled)
		err = errors.New(job + " was canceled" + earlier + s.advice("To try again, run %s, then this command with --id %s", "retry", p.id))
	default:
		if interrupted {
			err = errJobInterrupted
		}
		line.Event, line.Error = "stopped", err.Error()
		if result.ID != "" {
			err = fmt.Errorf("%w%s", err, s.advice("The job stays stored. To drop it, run %s. To go on, run this command with --id %s", "cancel", p.id))
		}
	}
	p.log.print(line, "")
	return err
}

// advice is a further line for an error, unless the job ends with the process.
func (s *jobStore) advice(format, verb, id string) string {
	if s.name == memoryStoreName {
		return ""
	}
	return "\n" + fmt.Sprintf(format, s.command(verb, id), shellQuote(id))
}

// newJobID sorts by time.
func newJobID() string {
	return time.Now().UTC().Format("20060102-150405-") + strings.ToLower(rand.Text()[:8])
}
