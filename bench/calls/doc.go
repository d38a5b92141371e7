// Package calls benchmarks single calls beside the peers, with equal features on.
// "make bench" runs the headline rows, and "make bench BENCH=Wide" the rest.
package calls
