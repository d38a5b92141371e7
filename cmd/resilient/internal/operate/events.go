package operate

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/ops/adminapi"
)

const (
	streamSilence = adminapi.HeartbeatEvery + adminTimeout
	streamPause   = time.Second // before connecting again
)

type eventStream struct {
	client adminClient
	kinds  []string
	asJSON bool

	connections int
	connected   bool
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
	s.client.addFlags(cmd)
	cmd.Flags().StringSliceVarP(&s.kinds, "kind", "k", nil, "`kinds` to print, such as TimedOut, or all")
	cmd.Flags().BoolVar(&s.asJSON, "json", false, "print a line of JSON for each event")
	kinds := []string{"all"}
	for kind := range events.NumKinds {
		kinds = append(kinds, kind.String())
	}
	cli.CompleteFlag(cmd, "kind", kinds...)
	return cmd
}

// outputError is a failure to print, which no new connection would mend.
type outputError struct{ error }

func (s *eventStream) run(cmd *cobra.Command, args []string) error {
	for ctx := cmd.Context(); ; _ = clock.Sleep(ctx, streamPause) {
		err := s.readEvents(cmd, url.Values{"name": args, "kind": s.kinds})
		// A program that has just restarted may not know the name yet, so 404 is not final.
		refusal, _ := errors.AsType[apiError](err)
		switch _, unprintable := errors.AsType[outputError](err); {
		case ctx.Err() != nil:
			return nil
		case s.connections == 0, unprintable, refusal.status == http.StatusUnauthorized, refusal.status == http.StatusForbidden:
			return err
		case s.connected:
			s.connected = false
			cli.PrintNote(cmd, fmt.Sprintf("the connection is lost, and events with it (%v); trying again", err))
		}
	}
}

// readEvents prints the events of one connection, and returns why that ended.
func (s *eventStream) readEvents(cmd *cobra.Command, query url.Values) error {
	ctx, cancel := context.WithCancelCause(cmd.Context())
	defer cancel(nil)
	silence := time.AfterFunc(adminTimeout, func() { cancel(errors.New("the program has gone silent")) })
	defer silence.Stop()
	body, err := s.client.open(ctx, adminapi.PathEvents, query, nil)
	if err != nil {
		return err
	}
	defer body.Close()
	lines := bufio.NewScanner(body)
	for lines.Buffer(nil, 1<<20); lines.Scan(); silence.Reset(streamSilence) {
		silence.Stop() // a pager may hold up the printing
		var e adminapi.Event
		if json.Unmarshal(lines.Bytes(), &e) != nil || e.Kind == "" {
			return errNotAdmin
		}
		if !s.connected {
			s.connected, s.connections = true, s.connections+1
			cli.PrintNote(cmd, "connected; waiting for events")
		}
		if err := s.print(cmd, e); err != nil {
			return outputError{err}
		}
	}
	return cmp.Or(context.Cause(ctx), lines.Err(), errors.New("the stream has ended"))
}

func (s *eventStream) print(cmd *cobra.Command, e adminapi.Event) error {
	if e.Dropped > 0 {
		cli.PrintNote(cmd, fmt.Sprintf("%d events were dropped, because they came faster than they were read", e.Dropped))
	}
	switch {
	case e.Kind == adminapi.Heartbeat:
		return nil
	case s.asJSON:
		return cli.PrintJSONLine(cmd.OutOrStdout(), e)
	}
	line := fmt.Sprintf("%s %s %s", e.Time.Local().Format("15:04:05.000"), cmp.Or(e.Command, "-"), e.Kind)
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
