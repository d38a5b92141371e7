package storetest

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/resilient/resilient/durable"
)

func (s suite) open(ttl time.Duration) string {
	s.Helper()
	id, err := s.store.OpenSession(s.Context(), ttl)
	s.ok(err)
	s.that(regexp.MustCompile(`^[a-zA-Z0-9]+$`).MatchString(id), "the session id %q is not letters and digits", id)
	return id
}

func (s suite) live(id string) bool {
	s.Helper()
	ids, err := s.store.Sessions(s.Context())
	s.ok(err)
	return slices.Contains(ids, id)
}

func (s suite) staysEnded(id string) {
	s.Helper()
	err := s.store.RenewSession(s.Context(), id)
	s.that(errors.Is(err, durable.ErrSessionLost), "renewing an ended session: %v", err)
	s.that(!s.live(id), "an ended session is listed")
	s.ok(s.store.CloseSession(s.Context(), id))
}

func (s suite) sessionEndsUnlessRenewed() {
	const ttl = 2 * time.Second
	began := time.Now()
	kept, left := s.open(ttl), s.open(ttl)
	renewed := began
	s.eventually("a session to end", func() bool {
		sent := time.Now()
		if err := s.store.RenewSession(s.Context(), kept); err != nil && time.Since(renewed) >= ttl {
			s.Skip("this machine stalled for longer than the lease")
		} else {
			s.ok(err)
		}
		renewed = sent
		return !s.live(left)
	})
	s.that(time.Since(began) >= ttl, "a session of %v ended after %v", ttl, time.Since(began))
	s.that(s.live(kept) || time.Since(renewed) >= ttl, "a renewed session has ended")
	s.staysEnded(left)
}

func (s suite) closedSessionStaysClosed() {
	closed, other := s.open(time.Minute), s.open(time.Minute)
	s.that(closed != other && s.live(closed), "two new sessions must differ and be listed")
	s.ok(s.store.CloseSession(s.Context(), closed))
	s.staysEnded(closed)
	s.that(s.live(other), "closing one session ended another")
}
