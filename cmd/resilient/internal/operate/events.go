package operate

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

type eventStream struct {
	client adminClient
	kinds  []string
	asJSON bool
}

func eventsCommand() *cobra.Command {
	var s eventStream
	cmd := &cobra.Command{
		Use:   "events [NAME]",
		Short: "Print a program's events as they happen",
		Long: `Print the events of a command or group, or of all, until interrupted. With no
--kind these are the changes of circuits and settings. A lost connection is
reported and made again.`,
		Example: `  resilient events
  resilient events users.get --kind TimedOut,CallFailed
  resilient events payments --kind all --json`,
		Args:              cli.Operands(0, 1, "give at most one name"),
		ValidArgsFunction: completeOperands(s.client.names, nil),
		RunE:              cli.EscapeErrors(s.run),
	}
	s.client.Add(cmd)
	cmd.Flags().StringSliceVarP(&s.kinds, "kind", "k", nil, "`kinds` to print, such as TimedOut, or all")
	cmd.Flags().BoolVar(&s.asJSON, "json", false, "print a line of JSON for each event")
	kinds := []string{"all"}
	for kind := range events.NumKinds {
		kinds = append(kinds, kind.String())
	}
	cli.CompleteFlag(cmd, "kind", kinds...)
	return cmd
}

func (s *eventStream) run(cmd *cobra.Command, args []string) error {
	_, err := cli.Ask(cmd.Context(), &s.client.Processes, func(f *fleet.Fleet) (none struct{}, _ error) {
		return none, f.Follow(cmd.Context(), strings.Join(args, ""), s.kinds, func(e adminapi.Event) error { return s.print(cmd, e) })
	})
	return err
}

// connectionNote words an event about a process's stream, and returns "" for any other.
func connectionNote(e adminapi.Event) string {
	switch e.Kind {
	case adminapi.ProcessReachable:
		return "connected; waiting for events"
	case adminapi.ProcessUnreachable:
		return fmt.Sprintf("the connection is lost, and events with it (%s); trying again", e.Error)
	case adminapi.ProcessLeft:
		return "its address has left the DNS record"
	}
	return ""
}

func (s *eventStream) print(cmd *cobra.Command, e adminapi.Event) error {
	var process, prefix string
	if s.client.IsOne() {
		e.Processes = nil
	} else {
		process, prefix = strings.Join(e.Processes, ",")+" ", strings.Join(e.Processes, ", ")+": "
	}
	if e.Dropped > 0 {
		cli.PrintNote(cmd, fmt.Sprintf("%s%d events were dropped, because they came faster than they were read", prefix, e.Dropped))
	}
	switch note := connectionNote(e); {
	case note != "":
		cli.PrintNote(cmd, prefix+note)
		return nil
	case e.Kind == adminapi.Heartbeat:
		return nil
	case s.asJSON:
		return cli.PrintJSONLine(cmd.OutOrStdout(), e)
	}
	line := fmt.Sprintf("%s %s%s %s", e.Time.Local().Format("15:04:05.000"), process, cmp.Or(e.Command, "-"), e.Kind)
	if e.Partition != "" {
		line += fmt.Sprintf(" partition=%q", e.Partition)
	}
	if e.Attempt > 0 {
		line += fmt.Sprint(" attempt=", e.Attempt)
	}
	if e.DurationMS > 0 {
		line += " duration=" + millisText(e.DurationMS)
	}
	for _, c := range e.Changes {
		line += fmt.Sprintf(" %s=%s (was %s)", c.Key, c.To, c.From)
	}
	if e.Reason != "" {
		line += fmt.Sprintf(" reason=%q", e.Reason)
	}
	if e.Error != "" {
		line += fmt.Sprintf(" error=%q", e.Error)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), cli.Escape(line))
	return err
}
