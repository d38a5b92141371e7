package retrypolicy

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

var (
	// ErrExhausted matches the error of a policy that gave up.
	ErrExhausted = errors.New("retries exhausted")
	// ErrRefused is the error of an attempt whose result [Policy.FailIf] refused.
	ErrRefused = errors.New("result refused")
)

// Verdict is a policy's decision after a failure. It prints as a few words.
type Verdict uint8

// Every verdict but Retry ends the call.
const (
	Retry         Verdict = iota // wait, then try again
	NotRetryable                 // the error is permanent, or not one the policy retries
	OutOfAttempts                // that was the last attempt
	OutOfTime                    // the wait would pass the deadline or the total time
	WaitTooLong                  // the error asked for more than the longest wait
	OutOfBudget                  // the retry budget is spent
)

func (v Verdict) String() string {
	if v > OutOfBudget {
		return fmt.Sprintf("Verdict(%d)", uint8(v))
	}
	return [...]string{
		Retry:         "retrying",
		NotRetryable:  "not retryable",
		OutOfAttempts: "no attempts left",
		OutOfTime:     "no time left",
		WaitTooLong:   "asked to wait longer than the maximum delay",
		OutOfBudget:   "retry budget spent",
	}[v]
}

// Attempt is one failed attempt.
type Attempt struct {
	Number int           // from 1
	Err    error         // why it failed
	Wait   time.Duration // the wait that followed it
}

// ExhaustedError is the error of a policy that gave up. It matches
// [ErrExhausted] and the last attempt's error.
type ExhaustedError struct {
	// Reason is why no further attempt was made.
	Reason Verdict
	// Attempts are the failures, oldest first and never empty. Of more than
	// ten, the first and the last nine are kept.
	Attempts []Attempt
}

func (e *ExhaustedError) last() Attempt { return e.Attempts[len(e.Attempts)-1] }

// Error lists the attempts, joining neighbours that failed alike.
func (e *ExhaustedError) Error() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%v after attempt %d (%v)", ErrExhausted, e.last().Number, e.Reason)
	separator := ":"
	for rest := e.Attempts; len(rest) > 0; separator = ";" {
		first, text, n := rest[0].Number, rest[0].Err.Error(), 1
		for n < len(rest) && rest[n].Number == first+n && rest[n].Err.Error() == text {
			n++
		}
		fmt.Fprintf(&b, "%s #%d", separator, first)
		if n > 1 {
			fmt.Fprintf(&b, "-%d", first+n-1)
		}
		b.WriteString(" " + text)
		rest = rest[n:]
	}
	return b.String()
}

// Is matches [ErrExhausted].
func (e *ExhaustedError) Is(target error) bool { return target == ErrExhausted }

// Unwrap returns the last attempt's error.
func (e *ExhaustedError) Unwrap() error { return e.last().Err }
