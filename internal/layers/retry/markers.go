package retry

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

// Permanent marks err as not to be retried. Nil stays nil.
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

// After marks err with a request to wait at least d. Nil stays nil.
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
