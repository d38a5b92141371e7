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
// durable job waits. The result matches err and has its text. After(nil, d) is nil.
func After(err error, d time.Duration) error { return retry.After(err, d) }
