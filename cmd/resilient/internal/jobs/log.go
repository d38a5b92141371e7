package jobs

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/time/rate"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/redact"
)

// jobLine is one line of progress, as --json prints it.
type jobLine struct {
	Time        time.Time `json:"time"`
	Event       string    `json:"event"`
	ID          string    `json:"id,omitempty"`
	Step        string    `json:"step,omitempty"`
	Request     string    `json:"request,omitempty"`
	Attempt     int       `json:"attempt,omitempty"`
	MaxAttempts int       `json:"max_attempts,omitempty"`
	Seconds     float64   `json:"seconds,omitempty"`
	Status      int       `json:"status,omitempty"`
	Error       string    `json:"error,omitempty"`
	Due         time.Time `json:"due,omitzero"`
	Address     string    `json:"address,omitempty"`
}

func eventLine(e durable.Event) jobLine {
	line := jobLine{Time: e.Time, Event: string(e.Kind), ID: e.ID, Step: e.Step, Attempt: e.Attempt, Seconds: e.Duration.Seconds(), Due: e.Due}
	if e.Err != nil {
		line.Error = redact.Error(e.Err, redact.LogLimit)
	}
	return line
}

// outcome words an attempt that has ended.
func (l jobLine) outcome() string {
	count := fmt.Sprint(l.Attempt)
	if l.MaxAttempts > 0 {
		count += fmt.Sprint("/", l.MaxAttempts)
	}
	took := jobDuration(time.Duration(l.Seconds * float64(time.Second)))
	switch {
	case l.Error == "":
		return fmt.Sprintf("attempt %s succeeded (%s)", count, took)
	case l.Due.IsZero():
		return fmt.Sprintf("attempt %s failed (%s): %s", count, took, l.Error)
	}
	return fmt.Sprintf("attempt %s failed (%s): %s; next in %s", count, took, l.Error, jobDuration(max(l.Due.Sub(l.Time), 0)))
}

// jobLog prints progress as JSON or as lines. On a terminal it can keep a status
// below the lines. It is safe for concurrent use.
type jobLog struct {
	out, errOut io.Writer
	json        bool
	terminal    *os.File // nil unless out is one

	storeWarnings, snoozeWarnings rate.Sometimes

	mu     sync.Mutex
	status string // as it stands on the terminal
}

func newJobLog(cmd *cobra.Command, asJSON bool) *jobLog {
	l := &jobLog{out: cmd.OutOrStdout(), errOut: cmd.ErrOrStderr(), json: asJSON}
	l.storeWarnings.Interval, l.snoozeWarnings.Interval = 10*time.Second, 10*time.Second
	if f, ok := l.out.(*os.File); ok && !asJSON && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		l.terminal = f
	}
	return l
}

// print writes line as JSON, or else text unless that is empty.
func (l *jobLog) print(line jobLine, text string) {
	if line.Time.IsZero() {
		line.Time = time.Now()
	}
	layout := time.DateTime
	if l.terminal != nil {
		layout = time.TimeOnly
	}
	if l.json {
		line.Time = line.Time.UTC()
		data, _ := json.Marshal(line) // nothing in it can fail
		l.write(l.out, cli.Escape(string(data)))
	} else if text != "" {
		l.write(l.out, line.Time.Local().Format(layout)+" "+cli.Flatten(text))
	}
}

// warn reports the events that hold up this process's work.
func (l *jobLog) warn(e durable.Event) {
	switch e.Kind {
	case durable.StoreFailed:
		l.storeWarnings.Do(func() {
			l.write(l.errOut, cli.Flatten("resilient: the store failed, trying again: "+redact.Error(e.Err, redact.LogLimit)))
		})
	case durable.Snoozed:
		l.snoozeWarnings.Do(func() {
			wait := jobDuration(max(e.Due.Sub(e.Time), 0))
			l.write(l.errOut, cli.Flatten(fmt.Sprintf("resilient: job %s waits %s, with no attempt spent: %s", e.ID, wait, redact.Error(e.Err, redact.LogLimit))))
		})
	case durable.LeaseLost:
		l.write(l.errOut, cli.Flatten("resilient: "+redact.Error(e.Err, redact.LogLimit)))
	}
}

func (l *jobLog) write(w io.Writer, line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draw("")
	fmt.Fprintln(w, line)
}

// show replaces the status, which must be ASCII. An empty one clears it.
func (l *jobLog) show(status string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.draw(status)
}

func (l *jobLog) draw(status string) {
	if l.terminal == nil || status == l.status {
		return
	}
	l.status = status
	// A status that wrapped could not be erased. Two columns are left for the echo of Ctrl-C.
	if width, _ := cli.TerminalSize(l.terminal); width > 3 {
		status = status[:min(len(status), width-3)]
	}
	fmt.Fprint(l.terminal, "\r\x1b[K"+status)
}

// worker returns the subscriber of a process that runs many jobs. messages says
// whether it has a notifier, without which a job's last step does nothing.
func (l *jobLog) worker(messages bool) func(durable.Event) {
	steps := map[string]string{durable.RunStep: "", repeat.ThenStep: "then: ", durable.GiveUpStep: "message: "}
	return func(e durable.Event) {
		line, text := eventLine(e), ""
		switch e.Kind {
		case durable.AttemptSucceeded, durable.AttemptFailed:
			if e.Step == durable.GiveUpStep && !messages {
				return
			}
			text = steps[e.Step] + line.outcome()
		case durable.Enqueued:
			text = "stored"
		case durable.JobSucceeded:
			text = "succeeded"
		case durable.JobFailed:
			text = "gave up"
		case durable.JobCanceled:
			text = "canceled"
		case durable.TakenOver:
			text = "taken over from a process that died"
		case durable.HandedBack:
			text = "handed back"
		case durable.Fenced:
			text = "canceled or taken over during an attempt"
		case durable.Unreadable:
			text = "left alone: " + line.Error
		default:
			l.warn(e)
			return
		}
		l.print(line, "job "+e.ID+": "+text)
	}
}
