// Package bulkhead bounds how many calls to a dependency run at once, so that a
// slow one cannot take all of a service's goroutines and connections.
//
// A call beyond the limit waits in a bounded queue, first come first served,
// or gets [ErrFull]. The limit can change while calls run, and with
// [Settings.Adaptive] the bulkhead finds it from latency and timeouts.
// [WithPriority] decides who is shed first.
//
// [Do] guards one function; [Bulkhead.Acquire] and [Bulkhead.Release] are its
// two halves.
package bulkhead
