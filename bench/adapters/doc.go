// Package adapters measures the HTTP and gRPC adapters beside their peers.
//
// Each protected stack retries up to three times, has a circuit with a 10 s rolling
// window, a 5 s time limit and 256 permits, in that order from the outside in.
// go-retryablehttp only retries. What a stack adds is its time less that of "bare".
package adapters
