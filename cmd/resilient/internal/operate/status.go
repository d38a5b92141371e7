package operate

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/clock"
)

type statusView struct {
	client                 adminClient
	watch, asJSON, details bool
	interval               time.Duration
}

func statusCommand() *cobra.Command {
	var v statusView
	cmd := &cobra.Command{
		Use:   "status [WORD...]",
		Short: "Show a program's commands, worst first",
		Long: `Show a program's commands, worst first, or those whose name or group holds each
WORD. Rates and latencies are of the last 5 to 10 seconds. With several processes,
counts are summed, and a command has the health of its worst process.`,
		Example: `  resilient status --addr localhost:8080/admin
  resilient status users --watch
  resilient status --json | jq -r '.commands[] | select(.circuit == "open").name'`,
		Args:              cli.Operands(0, cli.AnyNumber, ""),
		ValidArgsFunction: completeOperands(v.client.names, nil),
		RunE:              cli.EscapeErrors(v.run),
	}
	v.client.Add(cmd)
	cmd.Flags().BoolVarP(&v.watch, "watch", "w", false, "show it again and again, until interrupted")
	cmd.Flags().DurationVar(&v.interval, "interval", 2*time.Second, "time between two showings of --watch")
	cmd.Flags().BoolVar(&v.details, "details", false, "also list each command's further statistics")
	cmd.Flags().BoolVar(&v.asJSON, "json", false, "print JSON, a line for each showing")
	return cmd
}

func (v *statusView) run(cmd *cobra.Command, words []string) error {
	if v.interval < 100*time.Millisecond {
		return errors.New("--interval is too short: use 100ms or more")
	}
	ctx, filter := cmd.Context(), strings.Join(words, " ")
	status, lost := v.client.status(ctx, filter)
	if lost != nil {
		return lost
	}
	for ctx.Err() == nil {
		if err := v.show(cmd, status, lost); err != nil || !v.watch {
			return err
		}
		_ = clock.Sleep(ctx, v.interval)
		var next adminapi.Status
		next, lost = v.client.status(ctx, filter)
		if lost == nil {
			status = next
		}
	}
	return nil
}

// show prints status, which is the last one known if the connection is lost.
func (v *statusView) show(cmd *cobra.Command, status adminapi.Status, lost error) error {
	out := cmd.OutOrStdout()
	width, height := cli.TerminalSize(out)
	switch {
	case v.watch && !v.asJSON && height > 0:
		var page strings.Builder
		if lost != nil {
			fmt.Fprintln(&page, "OUT OF DATE, trying again:", cli.Escape(lost.Error()))
		}
		_ = v.print(&page, status) // into memory
		_, err := io.WriteString(out, screenUpdate(page.String(), width, height))
		return err
	case lost != nil:
		cli.PrintNote(cmd, lost.Error()+"; trying again")
		return nil
	case v.asJSON:
		status.Catalog = nil
		return cli.PrintJSONLine(out, status)
	case v.watch:
		defer fmt.Fprintln(out)
	}
	return v.print(out, status)
}

// screenUpdate returns what replaces the screen with as much of page as fits, without flicker.
func screenUpdate(page string, width, height int) string {
	lines := strings.Split(strings.TrimSuffix(page, "\n"), "\n")
	if room := max(height-2, 1); len(lines) > room+1 {
		lines = append(lines[:room], fmt.Sprintf("and %d more", len(lines)-room))
	}
	const home, clearLine, clearBelow = "\x1b[H", "\x1b[2K", "\x1b[J"
	screen := home
	for _, line := range lines {
		screen += fmt.Sprintf("%s%.*s\n", clearLine, width, line)
	}
	return screen + clearBelow
}

func (v *statusView) print(w io.Writer, status adminapi.Status) error {
	all := status.Summary
	heading := fmt.Sprintf("%s  %d failing, %d degraded, %d healthy, %d idle  %.1f calls/s, %s errors",
		status.Time.Local().Format(time.TimeOnly), all.Health[adminapi.Failing], all.Health[adminapi.Degraded],
		all.Health[adminapi.Healthy], all.Health[adminapi.Idle], all.Rate, percentText(all.ErrorRate))
	if v.client.IsOne() && len(status.Fleet.Processes) == 1 {
		fmt.Fprintln(w, heading)
	} else {
		fmt.Fprintln(w, heading+"  "+countProcesses(status.Fleet))
		printProcesses(w, status.Fleet)
	}
	if len(status.Commands) == 0 {
		_, err := fmt.Fprintf(w, "no command to show: the program has %d\n", all.Commands)
		return err
	}
	described := status.Catalog
	rows := [][]string{{"COMMAND", "HEALTH", "CIRCUIT", "CALLS/S", "ERRORS", "P50", "P99", "IN FLIGHT", "LIMIT", "CACHE", "NOTES"}}
	for _, c := range status.Commands {
		rows = append(rows, append(statusRow(c), statusNotes(c, described)))
	}
	if err := cli.PrintRows(w, rows); err != nil || !v.details {
		return err
	}
	return printDetails(w, status.Commands, described)
}

func statusRow(c adminapi.Command) []string {
	state, p50, p99, limit, cache := c.Circuit, "-", "-", "-", "-"
	switch c.CircuitMode {
	case "auto":
	case "observe":
		state += " (observe)"
	default:
		state = cmp.Or(c.CircuitMode, state)
	}
	if c.Latency != nil {
		p50, p99 = millisText(c.Latency.P50), millisText(c.Latency.P99)
	}
	if v, applies := c.Stats[adminapi.StatLimit]; applies {
		limit = valueText("", v) + whereText(v)
		if c.Spread != nil && v.Process == "" {
			limit += " each"
		}
	}
	if c.CacheHitRate != nil {
		cache = percentText(*c.CacheHitRate)
	}
	inFlight := valueText("", c.Stats[adminapi.StatInFlight])
	return []string{c.Name, string(c.Health), state, fmt.Sprintf("%.1f", c.Rate), percentText(c.ErrorRate), p50, p99, inFlight, limit, cache}
}

// percentText never rounds a few errors to none, or a few successes.
func percentText(share float64) string {
	switch {
	case share > 0 && share < 0.01:
		return "<1%"
	case share > 0.99 && share < 1:
		return ">99%"
	}
	return fmt.Sprintf("%.0f%%", share*100)
}

func millisText(ms float64) string {
	switch {
	case ms < 1:
		return fmt.Sprintf("%.0fµs", ms*1000)
	case ms < 10:
		return fmt.Sprintf("%.1fms", ms)
	case ms < 1000:
		return fmt.Sprintf("%.0fms", ms)
	}
	return fmt.Sprintf("%.1fs", ms/1000)
}
