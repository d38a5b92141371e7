package adminapi

import "time"

// Heartbeat is the Kind of a stream's first line, sent once it is subscribed,
// and of a further one every HeartbeatEvery. It has only Time and Dropped.
const Heartbeat = "Heartbeat"

// The kinds that only a fleet's Feed and stream have. Each names its Processes.
const (
	ProcessJoined      = "ProcessJoined"
	ProcessLeft        = "ProcessLeft" // its address is no longer in the DNS record
	ProcessRestarted   = "ProcessRestarted"
	ProcessUnreachable = "ProcessUnreachable" // with an Error
	ProcessReachable   = "ProcessReachable"
)

// HeartbeatEvery lets a client tell a quiet stream from a dead one.
const HeartbeatEvery = 10 * time.Second

// Event is an events.Event. For a change of a circuit, Command is its group.
type Event struct {
	Kind       string       `json:"kind"`
	Time       time.Time    `json:"time"`
	Command    string       `json:"command,omitempty"`
	Partition  string       `json:"partition,omitempty"`
	Attempt    int          `json:"attempt,omitempty"`
	DurationMS float64      `json:"duration_ms,omitempty"`
	Error      string       `json:"error,omitempty"`
	Reason     string       `json:"reason,omitempty"`
	Changes    []Difference `json:"changes,omitempty"`
	// Processes, in a fleet, has those in which it happened. A Feed makes one event of
	// like ones in several processes, with the time of the first.
	Processes []string `json:"processes,omitempty"`

	// Dropped, in a stream, counts the events lost since the line before, because
	// the client read too slowly. They may be of any command.
	Dropped uint64 `json:"dropped,omitempty"`

	// The rest is only in a Feed.

	// Repeats counts the like events folded into this one: openings after a failed
	// probe, further holds or lowerings, or the same change to further commands.
	Repeats int `json:"repeats,omitempty"`
	// Flaps counts how often the circuit closed, or the limit was lifted, only for
	// the trouble to come back soon after.
	Flaps int `json:"flaps,omitempty"`
	// Latest is the time of the last of the repeats and flaps of a circuit or a limit.
	Latest time.Time `json:"latest,omitzero"`
	// Ongoing means that the circuit has not closed since, or the limit not been lifted.
	Ongoing bool `json:"ongoing,omitempty"`
	// Continued means that the circuit was already open, since a time that is not known.
	Continued bool `json:"continued,omitempty"`
}

// Difference is one setting that has a new value.
type Difference struct {
	Key  string `json:"key"`
	From string `json:"from"`
	To   string `json:"to"`
}

// Feed has the latest state changes, newest first.
type Feed struct {
	Events []Event `json:"events"`
}
