package operate

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// This file words what is said of the processes of a fleet.

// report says whom a change has reached, and fails if it has missed a process. If
// the change needs the command, a process that lacks it counts as missed: it may
// make the command at its first call, and would then be without the change.
func (c *adminClient) report(cmd *cobra.Command, r *adminapi.Reach, needsCommand bool) error {
	if r == nil || c.IsOne() && len(r.Missed) == 0 {
		return nil
	}
	all, missed := len(r.Reached)+len(r.Missed)+len(r.Absent), len(r.Missed)
	fmt.Fprintln(cmd.OutOrStdout(), cli.Escape(fmt.Sprintf("reached %d of %d processes: %s", len(r.Reached), all, strings.Join(r.Reached, ", "))))
	for _, miss := range r.Missed {
		if miss.Uncertain {
			cli.PrintNote(cmd, fmt.Sprintf("%s may or may not have the change: %s", miss.Process, miss.Error))
		} else {
			cli.PrintNote(cmd, fmt.Sprintf("missed %s: %s", miss.Process, miss.Error))
		}
	}
	for _, name := range r.Absent {
		cli.PrintNote(cmd, name+" has no command or group of that name")
	}
	if needsCommand {
		missed += len(r.Absent)
	}
	if missed > 0 {
		return cli.Failure{Err: fmt.Errorf("the change missed %d of %d processes; it is safe to repeat", missed, all)}
	}
	return nil
}

// countProcesses says, for a heading, how many processes have answered.
func countProcesses(f *adminapi.Fleet) string {
	answered := 0
	for _, p := range f.Processes {
		if p.Error == "" {
			answered++
		}
	}
	return fmt.Sprintf("%d of %d processes", answered, len(f.Processes))
}

// printProcesses lists the processes that are out of the ordinary.
func printProcesses(w io.Writer, f *adminapi.Fleet) {
	say := func(what, name, detail string) { fmt.Fprintln(w, cli.Escape(what+" "+name+": "+detail)) }
	for _, miss := range f.Unresolved {
		say("UNRESOLVED", miss.Process, miss.Error)
	}
	var old []string
	for _, p := range f.Processes {
		switch {
		case p.Error != "":
			say("UNREACHABLE", p.Name, p.Error)
		case !p.Restarted.IsZero():
			say("RESTARTED", p.Name, "at "+p.Restarted.Local().Format(time.TimeOnly)+", which dropped its overrides")
		case !p.Joined.IsZero():
			say("NEW", p.Name, "since "+p.Joined.Local().Format(time.TimeOnly))
		}
		if p.OldAPI {
			old = append(old, p.Name)
		}
	}
	if len(old) > 0 {
		say("OLD API", someOf(old), "percentiles are estimates, and settings are compared only by get")
	}
}

// spreadNotes says how the processes that have a command differ.
func spreadNotes(c adminapi.Command) (notes []string) {
	s := c.Spread
	if s == nil {
		return nil
	}
	if n := s.Health[c.Health]; n < s.Processes && (c.Health == adminapi.Failing || c.Health == adminapi.Degraded) {
		notes = append(notes, fmt.Sprintf("%s on %d of %d (%s)", c.Health, n, s.Processes, strings.Join(s.Worst, ", ")))
	}
	if len(s.DifferingKeys) > 0 {
		notes = append(notes, "processes differ in "+someOf(s.DifferingKeys))
	}
	return notes
}

// someOf names the first few, and counts the rest.
func someOf(names []string) string {
	const most = 5
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}
