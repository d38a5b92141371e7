package adminapi

import (
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"
)

// InstanceHeader is in every answer of the API. Its value is new for each
// handler, so it shows a restart, and that two addresses are one process. The
// first release does not send it.
const InstanceHeader = "Resilient-Instance"

// Refusal is an answer other than 200, as an error.
type Refusal struct {
	Status int
	Text   string
}

func (r *Refusal) Error() string { return r.Text }

// Refuse returns a [Refusal].
func Refuse(status int, format string, args ...any) error {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

// Answer is the body of a 200. Valid tells it from the JSON of another server,
// such as one that answers 200 to everything.
type Answer interface{ Valid() bool }

// Valid implements [Answer].
func (s Status) Valid() bool { return !s.Time.IsZero() && s.Summary.Health != nil }

// Valid implements [Answer].
func (d Detail) Valid() bool { return d.Totals != nil }

// Valid implements [Answer].
func (s Settings) Valid() bool { return len(s.Settings) > 0 }

// Valid implements [Answer].
func (f Feed) Valid() bool { return f.Events != nil }

// Valid implements [Answer].
func (j Jobs) Valid() bool { return len(j.Stores) > 0 }

// Valid implements [Answer].
func (l JobList) Valid() bool { return l.Jobs != nil }

// Valid implements [Answer].
func (j Job) Valid() bool { return j.Store != "" }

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

// ErrNoValues refuses a [SetRequest] that sets nothing.
var ErrNoValues = Refuse(http.StatusBadRequest, `values is empty: give keys and values, such as {"timeout.limit": "1s"}`)

// MaxPartitions bounds [Detail.WorstPartitions].
const MaxPartitions = 50

// Round keeps a figure short: with a scale of 100 it has two decimals.
func Round(v, scale float64) float64 { return math.Round(v*scale) / scale }

// Milliseconds is exact to a microsecond.
func Milliseconds(d time.Duration) float64 { return Round(float64(d)/1e6, 1e3) }
