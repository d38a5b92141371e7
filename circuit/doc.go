// Package circuit stops calls to a dependency that is down, and lets them
// through again once it has recovered.
//
// A [Breaker] is closed while calls go well, and learns the usual failure rate
// and latency. It opens on a run of failures, or a silence, that those cannot
// explain, and then rejects with [ErrOpen]. Probes go out early and then less
// often, and a success closes it. Give [Settings.FailureRate] and
// [Settings.OpenFor] numbers for the classic breaker. In [Throttle] mode it
// sheds a share of the calls instead of opening.
//
// [Do] guards one function. [Breaker.Allow] and [Ticket.Done] are its two
// halves, for callers that judge outcomes themselves. A Breaker has no
// goroutine and needs no closing.
package circuit
