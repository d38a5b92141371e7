// Package cache remembers successful results for a while.
//
// A [Cache] is a bounded LRU whose entries are checked for age as they are
// read, so it has no goroutine and a new TTL applies to what is stored. An
// expired entry can still answer for a failed call: see
// [Settings.StaleIfError]. [Cache.Invalidate] also stops any call in flight
// from storing what it read before.
//
// With a [Store], entries live in a cache shared between processes instead.
package cache
