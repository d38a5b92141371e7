package adminapi

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

// InstanceHeader is in every answer of the API. Its value is new for each
// handler, so it shows a restart, and that two addresses are one process.
const InstanceHeader = "Resilient-Instance"

// Refusal is an answer other than 200, as an error.
type Refusal struct {
	Status int
	Text   string
	cause  error
}

func (r *Refusal) Error() string { return r.Text }

// Unwrap returns the error of the queue, if the refusal is that of [QueueJobs].
func (r *Refusal) Unwrap() error { return r.cause }

// Refuse returns a [Refusal].
func Refuse(status int, format string, args ...any) error {
	return &Refusal{Status: status, Text: fmt.Sprintf(format, args...)}
}

// StatusOf returns the status of a refusal, and 0 for any other error.
func StatusOf(err error) int {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r.Status
	}
	return 0
}

// Find returns the setting of a key, which is zero if there is none.
func (s Settings) Find(key string) Setting {
	if i := slices.IndexFunc(s.Settings, func(s Setting) bool { return s.Key == key }); i >= 0 {
		return s.Settings[i]
	}
	return Setting{}
}

// Filter is the words, in lower case, that a command's name or group must hold.
type Filter []string

// ParseFilter splits text into words.
func ParseFilter(text string) Filter { return strings.Fields(strings.ToLower(text)) }

// Matches reports whether f keeps a command.
func (f Filter) Matches(name, group string) bool {
	if len(f) == 0 {
		return true
	}
	text := strings.ToLower(name + " " + group)
	return !slices.ContainsFunc(f, func(word string) bool { return !strings.Contains(text, word) })
}

// ErrNoName refuses a request that names nothing.
var ErrNoName = Refuse(http.StatusBadRequest, "name is missing: give the name of a command")

// MaxPartitions bounds [Detail.WorstPartitions].
const MaxPartitions = 50

// Round keeps a figure short: with a scale of 100 it has two decimals.
func Round(v, scale float64) float64 { return math.Round(v*scale) / scale }

// Milliseconds is exact to a microsecond.
func Milliseconds(d time.Duration) float64 { return Round(float64(d)/1e6, 1e3) }
