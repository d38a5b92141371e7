package jobs

import (
	"bufio"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/errs"
)

// jobEdit is a retry or a cancel, of jobs by id or of all of a kind and state.
type jobEdit struct {
	action adminapi.Action
	verb   string   // as it begins a question
	states []string // that it applies to
	// outcome words what has become of jobs of a kind.
	outcome func(s source, kind string) string

	kind, state string
	yes         bool
}

func jobsRetryCommand() *cobra.Command {
	e := &jobEdit{action: adminapi.Retry, verb: "Retry", states: []string{"failed", "canceled"}, outcome: func(s source, kind string) string {
		if s.store != nil && (kind == repeat.DefaultKind || kind == servedKind) {
			return "waiting again, for a worker such as `resilient work" + s.store.flags + "`"
		}
		return "waiting again, for a program that runs the kind " + kind
	}}
	return e.command(&cobra.Command{
		Use:   "retry {ID... | --kind KIND --state STATE}",
		Short: "Give failed or canceled jobs all their attempts anew",
		Long: `Make failed or canceled jobs due now, with all their attempts anew, at the step
where they stopped. This runs nothing: a worker of their kind does.`,
		Example: `  resilient jobs retry deploy-42
  resilient jobs retry --kind charge --state failed --addr http://localhost:8080/admin`,
	})
}

func jobsCancelCommand() *cobra.Command {
	e := &jobEdit{action: adminapi.Cancel, verb: "Cancel", states: []string{"waiting", "running"}, outcome: func(source, string) string { return "canceled" }}
	return e.command(&cobra.Command{
		Use:   "cancel {ID... | --kind KIND --state STATE}",
		Short: "Cancel jobs that are waiting or running",
		Long: `Cancel jobs. An attempt under way is stopped within a second, and no message is
sent. "resilient jobs retry" takes a canceled job up again.`,
		Example: `  resilient jobs cancel deploy-42
  resilient jobs cancel --kind newsletter --state waiting --yes`,
	})
}

func (e *jobEdit) command(cmd *cobra.Command) *cobra.Command {
	var from sourceFlags
	cmd.Args = func(_ *cobra.Command, ids []string) error {
		switch all := e.kind != "" || e.state != ""; {
		case all == (len(ids) > 0):
			return errors.New("give either the ids of jobs, which `resilient jobs list` has, or --kind and --state")
		case all && (e.kind == "" || !slices.Contains(e.states, e.state)):
			return fmt.Errorf("give both --kind and --state, which is %s", strings.Join(e.states, " or "))
		}
		return nil
	}
	cmd.RunE = from.run(func(cmd *cobra.Command, ids []string, s source) error {
		if len(ids) == 0 {
			return e.editAll(cmd, s)
		}
		return e.editEach(cmd, ids, s)
	})
	addFilterFlags(cmd, &e.kind, &e.state, "all jobs", e.states...)
	cmd.Flags().BoolVarP(&e.yes, "yes", "y", false, "change all jobs of --kind and --state without asking")
	from.add(cmd)
	return cmd
}

// editEach goes on to the other ids if one is refused.
func (e *jobEdit) editEach(cmd *cobra.Command, ids []string, s source) error {
	var problems []error
	for _, id := range ids {
		job, err := s.Job(cmd.Context(), adminapi.JobRequest{ID: id})
		if err == nil && e.action == adminapi.Cancel && job.State == string(durable.Canceled) {
			problems = append(problems, fmt.Errorf("job %q was canceled already", id))
			continue
		}
		if err == nil {
			_, err = s.ChangeJob(cmd.Context(), e.action, adminapi.JobRequest{ID: id, Store: job.Store})
		}
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), cli.Flatten("job "+id+" is "+e.outcome(s, job.Kind)))
			continue
		}
		if s.store != nil {
			err = s.store.explain(err)
		}
		problems = append(problems, err)
		if !slices.Contains([]int{http.StatusNotFound, http.StatusConflict, http.StatusUnprocessableEntity}, adminapi.StatusOf(err)) {
			break
		}
	}
	return errors.Join(problems...)
}

// editAll changes the jobs that it has counted, and none that come after.
func (e *jobEdit) editAll(cmd *cobra.Command, s source) error {
	counted, asOf, err := s.count(cmd.Context(), e.kind, e.state)
	if err != nil {
		return err
	}
	if counted == 0 {
		return cli.Failure{Err: fmt.Errorf("%s has no job of the kind %q in the state %s: `resilient jobs stats` has the counts", s.name, e.kind, e.state)}
	}
	if err := e.confirm(cmd, counted); err != nil {
		return err
	}
	changed, request := 0, adminapi.BulkRequest{Kind: e.kind, State: e.state, AsOf: asOf}
	result := adminapi.BulkResult{More: true}
	for result.More && err == nil {
		result, err = s.ChangeJobs(cmd.Context(), e.action, request)
		changed += result.Changed
	}
	if changed > 0 {
		fmt.Fprintln(cmd.OutOrStdout(), cli.Flatten(jobsAre(changed)+" "+e.outcome(s, e.kind)))
	}
	if err = errors.Join(err, missed(result.Missed)); err != nil || changed >= counted {
		return err
	}
	left := fmt.Sprintf("%d of the %d had changed meanwhile, or cannot be read", counted-changed, counted)
	if changed == 0 {
		return cli.Failure{Err: errors.New(left)}
	}
	cli.PrintNote(cmd, left)
	return nil
}

// confirm shows the count, and returns an error unless the user agrees.
func (e *jobEdit) confirm(cmd *cobra.Command, count int) error {
	found := cli.Flatten(fmt.Sprintf("The kind %s has %s in the state %s.", e.kind, countJobs(count), e.state))
	if e.yes {
		fmt.Fprintln(cmd.ErrOrStderr(), found)
		return nil
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s %s them all? [y/N] ", found, e.verb)
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // the end of the input is a no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return cli.Failure{Err: errors.New("nothing was changed: answer y, or give --yes")}
		}
		return nil
	case <-cmd.Context().Done():
		return fmt.Errorf("nothing was changed: %w", errs.Ended(cmd.Context()))
	}
}

func jobsAre(n int) string {
	if n == 1 {
		return "1 job is"
	}
	return countJobs(n) + " are"
}
