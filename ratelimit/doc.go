// Package ratelimit bounds how many calls a second go to a dependency.
//
// A [Limiter] is a token bucket: calls pass at once while the burst lasts, then wait
// their turn for up to [Settings.MaxWait], and beyond that get a
// [*LimitedError] that says when to try again.
//
// [Quotas] needs no numbers. It slows calls down once the dependency throttles them.
package ratelimit
