// Package collapser turns many calls into one call to the dependency.
//
// A [Collapser] lets calls with equal keys share one run. The run has its own
// goroutine, so any caller may stop waiting, and the run is cancelled only when
// all of them have. A success is also given to later callers for a short window.
//
// A [Batcher] gathers calls with different keys into one call for all of them.
package collapser
