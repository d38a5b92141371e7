// Package retrypolicy calls a function again until it succeeds.
//
// A [Policy] is immutable and safe to share. Each of its methods that sets
// something returns a changed copy, so a policy reads as one expression:
//
//	policy := retrypolicy.New[User]().MaxAttempts(5).Delay(50 * time.Millisecond)
//	user, err := policy.Do(ctx, fetchUser)
//
// [Poll] waits for a value in one line. A function steers its own retries by
// wrapping the error it returns in [Permanent] or [After].
//
// When a policy gives up, its error matches both [ErrExhausted] and the last
// error, and lists the attempts. A wait that would pass the context's deadline
// is never taken: the caller gets the real error now instead of a timeout later.
package retrypolicy
