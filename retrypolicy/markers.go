package retrypolicy

import (
	"time"

	"github.com/resilient/resilient/internal/layers/retry"
)

// Permanent marks err as a failure that no retry can mend. The result matches
// err and has its text. Permanent(nil) is nil.
func Permanent(err error) error { return retry.Permanent(err) }

// After marks err with a request to wait at least d before the next attempt.
// If d is above the policy's longest wait, a call gives up instead, while a
// durable job waits. Unless jitter is off, the wait is up to a quarter longer,
// so that callers who were told the same do not come back together.
// The result matches err and has its text. After(nil, d) is nil.
func After(err error, d time.Duration) error { return retry.After(err, d) }
