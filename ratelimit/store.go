package ratelimit

import (
	"context"
	"time"
)

// Store keeps token buckets for a fleet of processes; give it to
// command.WithRateLimitStore. Package resilientredis has one. Its methods are
// called concurrently, and only Take may block.
type Store interface {
	// Take applies r to its bucket in one atomic step, by the store's own clock.
	Take(ctx context.Context, r Request) (Grant, error)
	// Pause tells the fleet that a group's dependency wants no calls on a quota
	// for d. The quota is a hash of its name, which may be a secret.
	Pause(group string, quota uint64, d time.Duration)
	// Status returns what the store last learned of the fleet.
	Status() Status
}

// KeepFull is how long a [Store] keeps a bucket after it would have filled up.
const KeepFull = 10 * time.Second

// Request asks for tokens from one bucket.
//
// A process also takes tokens ahead of its calls, as a stock. Until a stock is
// replaced or expires, it counts against the bucket's room: the bucket refills
// only to Burst less all stocks. So stocks never add to a burst.
type Request struct {
	// Group and Partition name the bucket.
	Group, Partition string
	// The bucket gains Rate tokens a second, and holds at most Burst.
	Rate  float64
	Burst int
	// Missing is how far from full the bucket starts, if the store does not have it.
	// It is 0 unless the process has used the bucket lately: a bucket that was evicted,
	// or lost in a restart, must not grant a new burst.
	Missing float64
	// Spent is tokens that the process has used without asking. They are taken first.
	Spent int
	// Calls are waiting for their answer. Each gets its tokens unless it would
	// have to wait longer than its MaxWait, and the bucket may go into debt for it.
	Calls []Demand

	// Holder names the process. Its stock becomes Kept, which it has left over, plus
	// up to Stock.Tokens new ones, and expires after StockLife. The new ones are
	// at most half of what all stocks together lack of half the burst.
	Holder    string
	Kept      int
	Stock     Demand
	StockLife time.Duration
}

// Demand is a number of tokens that are of use only within MaxWait.
type Demand struct {
	Tokens  int
	MaxWait time.Duration
}

// Grant answers a [Request].
type Grant struct {
	// Waits has, for each of the calls, the time until its turn.
	Waits []time.Duration
	// Stock is how many new tokens the stock gets.
	Stock int
	// Level is the tokens that the bucket now has, which is negative in debt.
	Level float64
	// Taken counts all that the fleet has taken from the bucket. It may start anew.
	Taken float64
}

// Status is what a [Store] knows of its fleet.
type Status struct {
	// Processes is how many there are, or 0 if the store has never been reached.
	Processes int
	// Pauses has the end of each pause, by group and quota. The maps are never
	// changed, and a pause has the same time in each Status until it is extended.
	Pauses map[string]map[uint64]time.Time
}
