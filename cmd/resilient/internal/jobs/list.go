package jobs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	defaultLimit = 50
	listPage     = 500
)

// listing is one run of `jobs list`.
type listing struct {
	query  adminapi.JobQuery
	limit  int
	asJSON bool

	listed, unreadable int
}

func jobsListCommand() *cobra.Command {
	var (
		from sourceFlags
		l    listing
	)
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List stored jobs, the newest first",
		Example: `  resilient jobs list --state failed
  resilient jobs list --kind charge --json | jq -r .id`,
		Args: cli.Operands(0, 0, "it takes no argument: pick jobs with --state and --kind, or use `resilient jobs show ID`"),
		RunE: from.run(l.run),
	}
	addFilterFlags(cmd, &l.query.Kind, &l.query.State, "only jobs", "waiting", "running", "succeeded", "failed", "canceled")
	cmd.Flags().IntVar(&l.limit, "limit", 0, "list at most this `many` (default 50, and all with --json)")
	cmd.Flags().StringVar(&l.query.After, "after", "", "go on after the job with this `cursor`, which a list that was cut short prints")
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print a line of JSON for each job")
	from.add(cmd)
	return cmd
}

func (l *listing) run(cmd *cobra.Command, _ []string, s source) error {
	switch {
	case l.limit < 0 || l.limit == 0 && cmd.Flags().Changed("limit"):
		return errors.New("--limit is too low: use 1 or more")
	case l.asJSON:
		l.limit = cmp.Or(l.limit, math.MaxInt)
	default:
		l.limit = cmp.Or(l.limit, defaultLimit)
	}
	var incomplete error
	for more := true; more; more = l.query.After != "" && l.listed < l.limit {
		l.query.Limit = min(l.limit-l.listed, listPage)
		jobs, page, err := s.list(cmd.Context(), l.query)
		if err == nil {
			err = l.print(cmd, jobs)
		}
		if err != nil {
			return err
		}
		l.query.After, incomplete = page.Next, cmp.Or(incomplete, missed(page.Missed))
	}
	switch {
	case l.query.After != "":
		cli.PrintNote(cmd, "there are older jobs: add --after "+shellQuote(l.query.After)+", or raise --limit")
	case l.listed == 0 && !l.asJSON && incomplete == nil:
		fmt.Fprintln(cmd.ErrOrStderr(), "no jobs found in", s.name)
	}
	if l.unreadable > 0 {
		return errors.Join(incomplete, fmt.Errorf("%s could not be read", countJobs(l.unreadable)))
	}
	return incomplete
}

// print writes one page. Its rows are aligned together.
func (l *listing) print(cmd *cobra.Command, jobs []shownJob) error {
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	for _, job := range jobs {
		if job.Unreadable {
			l.unreadable++
			cli.PrintNote(cmd, job.Error)
		} else if err := l.printJob(cmd.OutOrStdout(), table, job); err != nil {
			return err
		}
		l.listed++
	}
	return table.Flush()
}

func (l *listing) printJob(out, table io.Writer, job shownJob) error {
	if l.asJSON {
		return cli.PrintJSONLine(out, job.withoutPayloads())
	}
	if l.listed == l.unreadable {
		fmt.Fprintln(table, jobColumns)
	}
	_, err := fmt.Fprintln(table, job.row())
	return err
}
