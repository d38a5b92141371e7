package durable

import (
	"fmt"
	"sync"
	"time"
)

// outage records for how long requests have been failing.
type outage struct {
	mu          sync.Mutex
	first, last time.Time
	err         error
}

// outageGap is the time without a request after which a failure starts a new outage.
const outageGap = 2 * requestTimeout

func (o *outage) note(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil {
		if o.err == nil || time.Since(o.last) > outageGap {
			o.first = time.Now()
		}
		o.last = time.Now()
	}
	o.err = err
}

func (o *outage) lasting(d time.Duration) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err == nil || o.last.Sub(o.first) < d || time.Since(o.last) > outageGap {
		return nil
	}
	return fmt.Errorf("the store has been failing for %v: %w", o.last.Sub(o.first).Round(100*time.Millisecond), o.err)
}
