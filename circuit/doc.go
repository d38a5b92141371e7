// Package circuit stops calls to a dependency that is failing, and lets them
// through again once it has recovered.
//
// A [Breaker] is closed while calls go well. It opens when too many recent
// calls failed or were slow, and then rejects with [ErrOpen]. After a while it
// is half-open: a few probes go out, and their outcome closes or reopens it.
// In [Throttle] mode it sheds a share of the calls instead of opening.
//
// [Do] guards one function. [Breaker.Allow] and [Ticket.Done] are its two
// halves, for callers that judge outcomes themselves. A Breaker has no
// goroutine and needs no closing.
package circuit
