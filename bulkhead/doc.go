// Package bulkhead bounds how many calls to a dependency run at once, so that a
// slow one cannot take all of a service's goroutines and connections.
//
// A call beyond the limit waits in a bounded queue, first come first served,
// or gets [ErrFull]. By default the limit is learned: there is none until calls
// are about to miss their deadlines. Callers then wait, and are refused only once
// calls are late. The limit is then what the dependency can serve.
// [Settings.Limit] fixes it, and can change while calls run. [WithPriority]
// decides who is shed first.
//
// [Do] guards one function; [Bulkhead.Acquire] and [Bulkhead.Release] are its
// two halves.
package bulkhead
