package events

import (
	"fmt"
	"time"
)

// Kind is what happened.
type Kind uint8

// Kinds that end a call. Duration is the whole call's, Attempt the number of
// runs it started, and Err the error or, for CallDegraded, the cause.
const (
	CallSucceeded Kind = iota // also an error classed as an answer
	CallDegraded              // a fallback or a stale entry answered
	CallFailed                // also if the caller's deadline passed
	CallCanceled              // by the caller

	// Kinds that happen during a call.

	CacheHit          // Duration is the entry's age
	CacheMiss         // there was no fresh entry
	CacheStale        // an expired entry answered; Duration is its age
	CacheStoreFailed  // a shared cache failed or was too slow
	Collapsed         // the call shares another's run
	Batched           // a single-key call joined a batch
	AttemptFailed     // Duration is how long it ran
	TimedOut          // a time limit passed
	Panicked          // Err is a *command.PanicError
	Retrying          // Attempt failed; Duration is the coming wait
	RetryDenied       // no budget or time for a retry
	Hedged            // a further run was started beside a slow one
	RateLimited       // the rate limit refused an attempt
	BulkheadRejected  // the bulkhead did
	CircuitRejected   // the circuit did
	CircuitThrottled  // shed by a circuit in throttle mode
	ChaosInjected     // Duration is the injected delay
	FallbackSucceeded // Err is the cause
	FallbackFailed    // the fallback failed too
	FallbackMissing   // there is none, or it declined
	FallbackDisabled  // it is switched off
	Throttled         // the dependency asked this caller to slow down; Duration is how long the run took
	QuotaRejected     // not sent, because its quota is paused, or its turn of a learned pace did not come
	FailedOver        // an attempt went to another endpoint; Reason says why

	// State changes. For a circuit or a limit, Command is the name of its group.

	CircuitOpened
	CircuitHalfOpened
	CircuitClosed
	LimitLowered // a learned limit has come into force
	LimitLifted
	FleetLimitLost // the rate limit's store failed, so the process keeps to its share
	FleetLimitRestored
	SettingsChanged  // Changes says what
	SettingsRejected // Err says why

	// CallPutOff ends a job's call that was rejected, for which the job is put off. It is no failure.
	CallPutOff

	// NumKinds is one more than the greatest kind: range over it to visit all.
	NumKinds
)

var names = [NumKinds]string{
	CallSucceeded:      "CallSucceeded",
	CallDegraded:       "CallDegraded",
	CallFailed:         "CallFailed",
	CallCanceled:       "CallCanceled",
	CacheHit:           "CacheHit",
	CacheMiss:          "CacheMiss",
	CacheStale:         "CacheStale",
	CacheStoreFailed:   "CacheStoreFailed",
	Collapsed:          "Collapsed",
	Batched:            "Batched",
	AttemptFailed:      "AttemptFailed",
	TimedOut:           "TimedOut",
	Panicked:           "Panicked",
	Retrying:           "Retrying",
	RetryDenied:        "RetryDenied",
	Hedged:             "Hedged",
	RateLimited:        "RateLimited",
	BulkheadRejected:   "BulkheadRejected",
	CircuitRejected:    "CircuitRejected",
	CircuitThrottled:   "CircuitThrottled",
	ChaosInjected:      "ChaosInjected",
	FallbackSucceeded:  "FallbackSucceeded",
	FallbackFailed:     "FallbackFailed",
	FallbackMissing:    "FallbackMissing",
	FallbackDisabled:   "FallbackDisabled",
	Throttled:          "Throttled",
	QuotaRejected:      "QuotaRejected",
	FailedOver:         "FailedOver",
	CircuitOpened:      "CircuitOpened",
	CircuitHalfOpened:  "CircuitHalfOpened",
	CircuitClosed:      "CircuitClosed",
	LimitLowered:       "LimitLowered",
	LimitLifted:        "LimitLifted",
	FleetLimitLost:     "FleetLimitLost",
	FleetLimitRestored: "FleetLimitRestored",
	SettingsChanged:    "SettingsChanged",
	SettingsRejected:   "SettingsRejected",
	CallPutOff:         "CallPutOff",
}

// String returns the name of the kind's constant.
func (k Kind) String() string {
	if k >= NumKinds {
		return fmt.Sprintf("Kind(%d)", uint8(k))
	}
	return names[k]
}

// IsFinal reports whether k ends a call.
func (k Kind) IsFinal() bool { return finalKinds&(1<<k) != 0 }

// IsStateChange reports whether k is about a circuit, a limit or settings, not one call.
func (k Kind) IsStateChange() bool { return stateChanges&(1<<k) != 0 }

// Event is one thing that happened. Fields that do not apply are zero.
type Event struct {
	Kind      Kind          // what happened; its constant says what the other fields mean for it
	Command   string        // the command's name, or for a circuit or a limit its group's
	Partition string        // the call's partition, or the endpoint
	Time      time.Time     // when it happened
	Attempt   int           // from 1
	Duration  time.Duration // how long it took, unless the kind says otherwise
	Err       error         // why it failed
	Reason    string        // why a layer acted, in a sentence
	Changes   []Change      // shared by all listeners: do not modify
}

// Change is one setting that has a new value.
type Change struct {
	Key      string // such as "retry.max_attempts"
	From, To string // its values, as text
}

// String describes the event on one line.
func (e Event) String() string {
	b := fmt.Appendf(nil, "%s %v", e.Command, e.Kind)
	if e.Partition != "" {
		b = fmt.Appendf(b, " partition=%q", e.Partition)
	}
	if e.Attempt > 0 {
		b = fmt.Appendf(b, " attempt=%d", e.Attempt)
	}
	if e.Duration > 0 {
		b = fmt.Appendf(b, " duration=%v", e.Duration.Round(time.Microsecond))
	}
	for _, c := range e.Changes {
		b = fmt.Appendf(b, " %s=%s (was %s)", c.Key, c.To, c.From)
	}
	if e.Reason != "" {
		b = fmt.Appendf(b, " reason=%q", e.Reason)
	}
	if e.Err != nil {
		b = fmt.Appendf(b, " error=%q", e.Err)
	}
	return string(b)
}
