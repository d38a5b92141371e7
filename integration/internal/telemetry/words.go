package telemetry

import (
	"strings"
	"time"
	"unicode"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/redact"
)

var eventNames = func() (names [events.NumKinds]string) {
	for kind := range events.NumKinds {
		for i, r := range kind.String() {
			if i > 0 && unicode.IsUpper(r) {
				names[kind] += "_"
			}
			names[kind] += string(unicode.ToLower(r))
		}
	}
	return names
}()

// EventName returns kind as a label's value: TimedOut is "timed_out".
func EventName(kind events.Kind) string { return eventNames[kind] }

// Outcome returns the word for a kind that ends a call, such as "degraded".
func Outcome(kind events.Kind) string { return strings.TrimPrefix(eventNames[kind], "call_") }

// ErrorText returns err's text as logs and spans show it.
func ErrorText(err error) string { return redact.Error(err, redact.LogLimit) }

// Valid returns text as valid UTF-8.
func Valid(text string) string { return redact.Valid(text) }

// Buckets are the default bounds of a histogram. Each is a bound of command.Histogram.
var Buckets = []time.Duration{
	time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond,
	50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second,
}
