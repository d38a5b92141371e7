package retrypolicy

import (
	"errors"
	"time"
)

// marked is an error that tells a policy what to do with it.
type marked struct {
	err       error
	permanent bool
	asks      bool
	wait      time.Duration
}

func (m *marked) Error() string { return m.err.Error() }
func (m *marked) Unwrap() error { return m.err }

// marksOf returns what the outermost marker in err says, which includes what
// the markers beneath it say.
func marksOf(err error) marked {
	if m, ok := errors.AsType[*marked](err); ok {
		return *m
	}
	return marked{}
}

// Permanent marks err as a failure that no retry can mend. The result matches
// err and has its text. Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	m := marksOf(err)
	m.err, m.permanent = err, true
	return &m
}

// IsPermanent reports whether err was marked by [Permanent].
func IsPermanent(err error) bool { return marksOf(err).permanent }

// After marks err with a request to wait at least d before the next attempt.
// If d is above the policy's longest wait, a call gives up instead, while a
// durable job waits. Unless jitter is off, the wait is up to a quarter longer,
// so that callers who were told the same do not come back together.
// The result matches err and has its text. After(nil, d) is nil.
func After(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	m := marksOf(err)
	m.err, m.asks, m.wait = err, true, max(d, 0)
	return &m
}

// AskedWait returns the wait that [After] put on err, if any.
func AskedWait(err error) (time.Duration, bool) {
	m := marksOf(err)
	return m.wait, m.asks
}
