// Package request is what the HTTP and gRPC clients tell a command about each
// call, beyond what a Spec can say of all of them.
package request

// Request is implemented by the input of a client's command. Its methods are
// called concurrently.
type Request interface {
	// Route is a hash of the kind of call. Latency is learned for each route.
	Route() uint64
	// Pace names whose pace a call with no quota keeps, such as a hash of its host
	// and credential. It is asked for only once the group has been throttled.
	Pace() string
	// Traits is asked at each decision, since they can change during the call.
	Traits() Traits
}

// Traits is a set of facts about a call.
type Traits uint8

// The traits.
const (
	// Read has no effect on the dependency. It is raced once it is overdue, if the
	// Spec allows hedging.
	Read Traits = 1 << iota
	// Lasting may rightly wait for as long as it likes, as an upgrade or an event
	// stream does. Its history neither races nor cuts it.
	Lasting
	// RetriedOutside is repeated by its caller. Here it may be raced, or moved to
	// another endpoint, but it is not retried at one that has had it.
	RetriedOutside
	// Spent cannot be sent again, as when its body has outgrown what is kept. A run
	// that was provably never sent may still be repeated.
	Spent
)

// Has reports whether t has any of these.
func (t Traits) Has(these Traits) bool { return t&these != 0 }
