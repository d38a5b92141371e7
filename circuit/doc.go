// Package circuit stops calls to a dependency that is down, and lets them
// through again once it has recovered.
//
// A [Breaker] opens on a run of failures that is long both in calls and in time,
// by what is usual for the dependency, and then rejects with [ErrOpen]. Probes go
// out early and then less often, and a success closes it. Give
// [Settings.FailureRate] and [Settings.OpenFor] numbers for the classic breaker.
// In [Throttle] mode it sheds a share of the calls instead of opening.
//
// [Do] guards one function. [Breaker.Allow] and [Ticket.Done] are its two
// halves, for callers that judge outcomes themselves. [Breaker.Admit] and
// [Ticket.DoneAt] are the same for one who composes several layers, and reads
// the clock once for all of them. A Breaker has no goroutine and needs no closing.
package circuit
