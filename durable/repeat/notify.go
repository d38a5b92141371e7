package repeat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/redact"
	"github.com/resilient/resilient/retrypolicy"
)

// MessageAttempts is how often each notifier is tried, with waits that double from 1s.
// An answer of 429 is not counted until the message is a day old.
const MessageAttempts = 8

const (
	messageTimeout = 30 * time.Second
	messageMaxWait = time.Hour
	// messageMaxSnooze is the age from which every attempt counts. The policy's
	// MaxElapsed would also drop a message that waited while no worker ran.
	messageMaxSnooze = 24 * time.Hour
)

var messagePolicy = retrypolicy.New[Answer]().MaxAttempts(MessageAttempts).Delay(time.Second).MaxDelay(messageMaxWait)

// Notifier delivers a message within 30s, when ctx ends. After an error it is
// called again, unless that is marked with [retrypolicy.Permanent]; the error's
// text is stored with the job. An error that wraps [durable.Snooze] spends no
// attempt. After a crash it may get a message twice.
type Notifier func(ctx context.Context, m Message) error

// Message says that a job gave up. ID and Time together identify it.
type Message struct {
	ID       string    `json:"id"`
	Step     string    `json:"step"`    // durable.RunStep or ThenStep
	Request  string    `json:"request"` // as Call.String shows it
	Attempts int       `json:"attempts"`
	Error    string    `json:"error"` // of the last attempt
	Time     time.Time `json:"time"`  // when that ended
}

// String is the message as a sentence.
func (m Message) String() string {
	attempts, first := "attempts", ""
	if m.Attempts == 1 {
		attempts = "attempt"
	}
	if m.Step == ThenStep {
		first = " The request before it had succeeded."
	}
	return fmt.Sprintf("Job %s gave up on %s after %d %s: %s.%s", m.ID, m.Request, m.Attempts, attempts, m.Error, first)
}

// messenger sends each message to all notifiers, as one step of the job.
type messenger struct {
	notifiers []Notifier
	guard     guard.Guard
}

func newMessenger(notifiers []Notifier) (*messenger, error) {
	if slices.ContainsFunc(notifiers, func(n Notifier) bool { return n == nil }) {
		return nil, errors.New("repeat: one of the notifiers is nil")
	}
	return &messenger{notifiers: slices.Clone(notifiers)}, nil
}

// send is one attempt. The checkpoint keeps one notifier's retries from
// repeating the message at the others.
func (s *messenger) send(ctx context.Context, in input, job durable.Job) error {
	info, _ := durable.Current(ctx)
	saved, _ := loadCheckpoint(info) // a damaged one is what the message must report
	last := job.Failure.Last
	m := Message{ID: job.ID, Step: last.Step, Request: in.Call(last.Step).String(), Attempts: last.Number, Error: last.Error, Time: last.Ended}
	// A job that is retried has a new message, and another process may have other notifiers.
	name := func(i int) string { return fmt.Sprintf("%d:%d/%d", m.Time.UnixMicro(), i+1, len(s.notifiers)) }

	notifiers := slices.Clone(s.notifiers)
	for i := range notifiers {
		if text, done := saved.Notified[name(i)]; done {
			notifiers[i] = repeatOutcome(text)
		}
	}
	outcomes := s.notifyAll(ctx, notifiers, m)
	tried := saved.Tried
	saved.Notified, saved.Tried = map[string]string{}, map[string]int{}
	for i, err := range outcomes {
		// One notifier's snooze makes the whole attempt free, so the others' failures are counted here.
		if saved.Tried[name(i)] = tried[name(i)]; mayHaveDelivered(err) {
			saved.Tried[name(i)]++
		}
		if saved.Tried[name(i)] >= MessageAttempts {
			err = retrypolicy.Permanent(err)
			outcomes[i] = err
		}
		if err == nil {
			saved.Notified[name(i)] = ""
		} else if retrypolicy.IsPermanent(err) {
			saved.Notified[name(i)] = cmp.Or(redact.Error(err, 256), "an error without text")
		}
	}
	return saved.attach(info, combined(outcomes, time.Since(m.Time) < messageMaxSnooze))
}

// mayHaveDelivered reports whether a notifier has failed, and was not merely put off.
func mayHaveDelivered(err error) bool {
	return err != nil && !errors.Is(err, durable.ErrSnoozed) && !errs.NotRun(err)
}

// repeatOutcome stands in for a notifier that is done, with that error text or none.
func repeatOutcome(text string) Notifier {
	return func(context.Context, Message) error {
		if text == "" {
			return nil
		}
		return retrypolicy.Permanent(errors.New(text))
	}
}

// notifyAll calls the notifiers at once. One that ignores its context is left behind.
func (s *messenger) notifyAll(ctx context.Context, notifiers []Notifier, m Message) []error {
	ctx, cancel := context.WithTimeout(ctx, messageTimeout)
	defer cancel()
	type outcome struct {
		notifier int
		err      error
	}
	results := make(chan outcome, len(notifiers))
	outcomes := make([]error, len(notifiers))
	for i, notify := range notifiers {
		outcomes[i] = fmt.Errorf("a notifier did not return within %v", messageTimeout)
		var err error
		go s.guard.Run("a notifier", func() { err = notify(ctx, m) }, func(p *guard.PanicError) {
			if p != nil {
				err = retrypolicy.Permanent(p)
			}
			results <- outcome{i, err}
		})
	}
	late := time.After(messageTimeout + time.Second)
	for range notifiers {
		select {
		case result := <-results:
			outcomes[result.notifier] = result.err
		case <-late:
			return outcomes
		}
	}
	return outcomes
}

// combined is permanent only if no notifier is worth another attempt, and asks
// for the longest wait that any has asked for. If snoozing is allowed, one
// notifier's snooze is that of the whole attempt.
func combined(outcomes []error, maySnooze bool) error {
	var texts []string
	var retryable []error
	var wait time.Duration
	for _, err := range outcomes {
		if err == nil {
			continue
		}
		texts = append(texts, err.Error())
		if !retrypolicy.IsPermanent(err) {
			asked, _ := retrypolicy.AskedWait(err)
			retryable, wait = append(retryable, err), max(wait, asked)
		}
	}
	err := &causedError{text: strings.Join(texts, "; ")}
	switch {
	case len(texts) == 0:
		return nil
	case len(retryable) == 0:
		return retrypolicy.Permanent(err)
	case maySnooze:
		err.causes = retryable
	}
	return retrypolicy.After(err, min(wait, messageMaxWait))
}

// causedError wraps errors without showing their text.
type causedError struct {
	text   string
	causes []error
}

func (e *causedError) Error() string   { return e.text }
func (e *causedError) Unwrap() []error { return e.causes }
