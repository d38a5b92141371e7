package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

func changesCommand() *cobra.Command {
	var (
		query  adminapi.ChangeQuery
		asJSON bool
	)
	cmd := targetCommand(&cobra.Command{
		Use:   "changes",
		Short: "List the changes that were made, and what became of them",
		Long: `List the changes that the tool, the dashboard and the admin API have made, newest
first, with the values before and after in each process. Add --etcd or --redis to
see those that were stored there.`,
		Example: "  resilient changes\n  resilient changes --name users.get --redis redis://localhost",
		Args:    cli.Operands(0, 0, "it takes no argument: pick a command or group with --name"),
	}, func(cmd *cobra.Command, t *target, _ []string) error {
		if query.Limit < 1 {
			return errors.New("--limit is too low: use 1 or more")
		}
		list, err := cli.Ask(cmd.Context(), &t.Processes, func(f *fleet.Fleet) (adminapi.Changes, error) { return f.Changes(cmd.Context(), query) })
		if err != nil {
			return err
		}
		noteMissed(cmd, list.Missed)
		if asJSON {
			return cli.PrintJSONLine(cmd.OutOrStdout(), list)
		}
		return printChanges(cmd.OutOrStdout(), list)
	})
	cmd.Flags().StringVar(&query.Name, "name", "", "only the changes to this command, group or '*'")
	cmd.Flags().IntVar(&query.Limit, "limit", 20, "list at most so many")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.AddCommand(referCommand(&cobra.Command{
		Use:     "repeat ID",
		Short:   "Send a change again, to the processes that do not have it",
		Example: "  resilient changes repeat k3x7q2mfa5",
	}, (*fleet.Fleet).Repeat))
	return cmd
}

func undoCommand() *cobra.Command {
	return referCommand(&cobra.Command{
		Use:   "undo ID",
		Short: "Take a change back",
		Long: `Take back what is still in force of a change: each process gets back what it had.
If the undo misses a process, the exit status is 1, and it is safe to repeat. For a
stored change, give --etcd or --redis, and --addr to bring back the overrides that
it removed.`,
		Example: "  resilient undo k3x7q2mfa5",
	}, (*fleet.Fleet).Undo)
}

// referCommand completes cmd as one that acts on a change in the list.
func referCommand(cmd *cobra.Command, act func(*fleet.Fleet, context.Context, adminapi.Reference) (adminapi.Change, error)) *cobra.Command {
	cmd.Args = cli.Operands(1, 1, "give the ID of one change: resilient changes lists them")
	return targetCommand(cmd, func(cmd *cobra.Command, t *target, args []string) error {
		c, err := cli.Ask(cmd.Context(), &t.Processes, func(f *fleet.Fleet) (adminapi.Change, error) {
			return act(f, cmd.Context(), adminapi.Reference{ID: args[0]})
		})
		if adminapi.StatusOf(err) == http.StatusNotFound && !t.store.Given() {
			return fmt.Errorf("%w; for a stored change, add --etcd or --redis", err)
		} else if err != nil {
			return err
		}
		fmt.Fprintln(cmd.OutOrStdout(), cli.Escape(c.Title))
		return t.report(cmd, c)
	})
}

func printChanges(w io.Writer, list adminapi.Changes) error {
	signature := func(o adminapi.Origin) string {
		return fmt.Sprintf("%s by %s, through %s", o.Time.Local().Format(time.DateTime), o.By, o.Via)
	}
	for _, c := range list.Changes {
		lines := []string{"made " + signature(c.Origin)}
		if c.Undone != nil {
			lines = append(lines, "undone "+signature(*c.Undone))
		}
		for _, line := range c.Report {
			lines = append(lines, line.Text)
		}
		if !c.Asked.IsZero() && len(c.Processes) > 0 {
			lines = append(lines, "the processes were last asked at "+c.Asked.Local().Format(time.DateTime))
		}
		fmt.Fprintln(w, cli.Escape(c.ID+"  "+c.Title))
		for _, line := range lines {
			fmt.Fprintln(w, "   ", cli.Escape(line))
		}
	}
	end := "The list goes back to " + list.Since.Local().Format(time.DateTime) + "."
	if list.More {
		end += " Raise --limit to see more of it."
	} else if len(list.Changes) == 0 {
		end = "No change has been made since " + list.Since.Local().Format(time.DateTime) + "."
	}
	_, err := fmt.Fprintln(w, end)
	return err
}

// report says what has become of a change, and fails if it or its undo has missed a process.
func (t *target) report(cmd *cobra.Command, c adminapi.Change) error {
	for _, line := range c.Report {
		if line.Tone == adminapi.Warn {
			cli.PrintNote(cmd, line.Text)
		} else if c.Undone != nil || c.Store != "" || len(c.Processes) > 1 || cmd.Name() == "repeat" {
			fmt.Fprintln(cmd.OutOrStdout(), cli.Escape(line.Text))
		}
	}
	if c.CanUndo && c.Undone == nil {
		cli.PrintNote(cmd, "to take it back, run resilient undo "+c.ID+t.sameFlags())
	}
	switch {
	case c.Complete:
		return nil
	case c.Undone != nil:
		return cli.Failure{Err: fmt.Errorf("the undo is not known to have reached every process: run resilient undo %s again%s", c.ID, t.sameFlags())}
	case c.CanRepeat:
		return cli.Failure{Err: fmt.Errorf("the change is not in force everywhere: to send it again, run resilient changes repeat %s%s", c.ID, t.sameFlags())}
	}
	return cli.Failure{Err: errors.New("the change is not complete")}
}

func noteMissed(cmd *cobra.Command, missed []adminapi.Miss) {
	for _, miss := range missed {
		cli.PrintNote(cmd, miss.Process+" is left out: "+miss.Error)
	}
}
