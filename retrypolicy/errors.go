package retrypolicy

import "github.com/resilient/resilient/internal/layers/retry"

var (
	// ErrExhausted matches the error of a policy that gave up.
	ErrExhausted = retry.ErrExhausted
	// ErrRefused is the error of an attempt whose result [Policy.FailIf] refused.
	ErrRefused = retry.ErrRefused
)

// Verdict is a policy's decision after a failure. It prints as a few words.
type Verdict = retry.Verdict

// Every verdict but Retry ends the call.
const (
	Retry         = retry.Retry         // wait, then try again
	NotRetryable  = retry.NotRetryable  // the error is permanent, or not one the policy retries
	OutOfAttempts = retry.OutOfAttempts // that was the last attempt
	OutOfTime     = retry.OutOfTime     // the wait would pass the deadline or the total time
	WaitTooLong   = retry.WaitTooLong   // the error asked for more than the longest wait
	OutOfBudget   = retry.OutOfBudget   // the retry budget is spent
)

// Attempt is one failed attempt. It has three fields: Number, which counts from
// 1; Err, why it failed; and Wait, the wait that followed it.
type Attempt = retry.Attempt

// ExhaustedError is the error of a policy that gave up. It matches
// [ErrExhausted] and the last attempt's error.
//
// It has two fields. Reason is the [Verdict] that ended the call. Attempts holds
// each failed [Attempt], oldest first; of more than ten, the first and the last nine.
type ExhaustedError = retry.ExhaustedError
