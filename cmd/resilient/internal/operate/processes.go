package operate

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// This file words what is said of the processes of a fleet.

// countProcesses says, for a heading, how many processes have answered.
func countProcesses(f adminapi.Fleet) string {
	answered := 0
	for _, p := range f.Processes {
		if p.Error == "" {
			answered++
		}
	}
	return fmt.Sprintf("%d of %d processes", answered, len(f.Processes))
}

// printProcesses lists the processes that are out of the ordinary.
func printProcesses(w io.Writer, f adminapi.Fleet) {
	say := func(what, name, detail string) { fmt.Fprintln(w, cli.Escape(what+" "+name+": "+detail)) }
	for _, miss := range f.Unresolved {
		say("UNRESOLVED", miss.Process, miss.Error)
	}
	for _, p := range f.Processes {
		switch {
		case p.Error != "":
			say("UNREACHABLE", p.Name, p.Error)
		case !p.Restarted.IsZero():
			say("RESTARTED", p.Name, "at "+p.Restarted.Local().Format(time.TimeOnly)+lostText(p.Lost))
		case !p.Joined.IsZero():
			say("NEW", p.Name, "since "+p.Joined.Local().Format(time.TimeOnly))
		}
	}
}

func lostText(lost []config.Assignment) string {
	var each []string
	for _, o := range lost {
		each = append(each, fmt.Sprintf("%s=%s for %s", o.Key, o.Value, adminapi.ScopeName(o.Scope)))
	}
	if len(each) == 0 {
		return ""
	}
	return ", and has lost " + someOf(each)
}

// spreadNotes says how the processes that have a command differ.
func spreadNotes(c adminapi.Command) (notes []string) {
	s := c.Spread
	if s == nil {
		return nil
	}
	if n := s.Health[c.Health]; n < s.Processes && c.Health.IsTroubled() {
		notes = append(notes, fmt.Sprintf("%s on %d of %d (%s)", c.Health, n, s.Processes, strings.Join(s.Worst, ", ")))
	}
	if len(s.DifferingKeys) > 0 {
		notes = append(notes, "processes differ in "+someOf(s.DifferingKeys))
	}
	return notes
}

// someOf names the first few, and counts the rest.
func someOf(names []string) string { return adminapi.Some(names, 5) }
