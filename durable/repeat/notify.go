package repeat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/layers/retry"
	"github.com/resilient/resilient/retrypolicy"
)

// MessageAttempts is how often a message is tried, with waits that double from 1s.
const MessageAttempts = 8

const (
	messageTimeout = 30 * time.Second
	messageMaxWait = time.Hour
)

var messagePolicy = retrypolicy.New[Answer]().MaxAttempts(MessageAttempts).Delay(time.Second).MaxDelay(messageMaxWait)

// Notifier delivers a message within 30s, when ctx ends. After an error it is
// called again, unless that is marked with [retrypolicy.Permanent]; the error's
// text is stored with the job. After a crash it may get a message twice.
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
	// settled holds the final outcomes of recent deliveries, so that one
	// notifier's retries do not repeat the message at the others.
	settled *lru.Cache[delivery, error]
}

type delivery struct {
	id       string
	time     int64
	notifier int
}

func newMessenger(notifiers []Notifier) (*messenger, error) {
	if slices.ContainsFunc(notifiers, func(n Notifier) bool { return n == nil }) {
		return nil, errors.New("repeat: one of the notifiers is nil")
	}
	settled, err := lru.New[delivery, error](4096)
	return &messenger{notifiers: slices.Clone(notifiers), settled: settled}, err
}

func (s *messenger) send(ctx context.Context, in input, job durable.Job) error {
	last := job.Failure.Last
	m := Message{ID: job.ID, Step: last.Step, Request: in.Call(last.Step).String(), Attempts: last.Number, Error: last.Error, Time: last.Ended}
	ctx, cancel := context.WithTimeout(ctx, messageTimeout)
	defer cancel()
	outcomes := make([]error, len(s.notifiers))
	var calls sync.WaitGroup
	for i, notify := range s.notifiers {
		key, known := delivery{m.ID, m.Time.UnixNano(), i}, false
		if outcomes[i], known = s.settled.Get(key); known {
			continue
		}
		calls.Go(func() {
			guard.Run("a notifier", func() { outcomes[i] = notify(ctx, m) }, func(p *guard.PanicError) {
				if p != nil {
					outcomes[i] = retrypolicy.Permanent(p)
				}
			})
			if outcomes[i] == nil || retry.IsPermanent(outcomes[i]) {
				s.settled.Add(key, outcomes[i])
			}
		})
	}
	done := make(chan struct{})
	go func() {
		calls.Wait()
		close(done)
	}()
	select {
	case <-done:
		return combined(outcomes)
	case <-time.After(messageTimeout + time.Second): // one that ignores its context is left behind
		return fmt.Errorf("a notifier did not return within %v", messageTimeout)
	}
}

// combined is permanent only if no notifier is worth another attempt, and asks
// for the longest wait that any has asked for.
func combined(outcomes []error) error {
	var texts []string
	var wait time.Duration
	permanent := true
	for _, err := range outcomes {
		if err != nil {
			asked, _ := retry.AskedWait(err)
			texts, wait, permanent = append(texts, err.Error()), max(wait, asked), permanent && retry.IsPermanent(err)
		}
	}
	if len(texts) == 0 {
		return nil
	}
	err := errors.New(strings.Join(texts, "; "))
	if permanent {
		return retrypolicy.Permanent(err)
	}
	return retrypolicy.After(err, min(wait, messageMaxWait))
}
