// Package collapser makes many calls cost one.
//
// A [Collapser] lets calls with equal keys share one run. The run has its own
// goroutine and belongs to nobody: any caller may leave, and it is cancelled
// only when the last one has. A success is shared for a short window more.
//
// A [Batcher] gathers calls with different keys into one call for all of them.
package collapser
