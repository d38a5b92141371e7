// Package cache remembers successful results for a while.
//
// A [Cache] is an LRU that is bounded in entries, and optionally in bytes. It
// has no goroutine: calls check the age of what they read, and free entries that
// have expired. An expired entry can still answer for a failed call: see
// [Settings.StaleIfError]. [Options.TTL] chooses which results are cached, and
// for how long. [Cache.Invalidate] removes an entry, and also stops any call in
// flight from storing what it read before.
//
// With a [Store], entries live in a cache shared between processes instead.
package cache
