package stream

import (
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// alarm is a stream's one timer. It is only ever moved to an earlier time, and
// when it rings early it is set again, so a read mostly touches no timer.
type alarm struct {
	timer *time.Timer
	set   bool
	at    time.Duration
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// silence returns how long a read may wait now. The lock is held.
func (s *Stream) silence() time.Duration {
	if !s.gotData && s.limits.FirstData != 0 {
		return s.limits.FirstData
	}
	return s.limits.Idle
}

// due returns when the stream next needs a look if nothing happens. The lock is held.
func (s *Stream) due() time.Duration {
	switch {
	case s.over || s.stalled != nil:
		return clock.Never
	case s.reading && s.silence() == clock.Never && s.options.Idle == 0: // silence is normal, also before the first data
		return clock.Never
	case s.reading && s.options.First != nil && s.owner == nil: // the attempt is still under way
		return min(clock.Add(s.since, s.silence()), s.limits.Until)
	case s.reading:
		return clock.Add(s.since, s.silence())
	case s.options.Unread == 0 || s.owner == nil || s.toldEnd:
		return clock.Never
	case !s.wasRead && !s.toldUnread:
		return clock.Add(s.since, s.options.Unread)
	}
	return s.since + abandonedAfter
}

// watch makes sure that the alarm rings by the time that is due. The lock is held.
func (s *Stream) watch(now time.Duration) {
	if s.young != nil {
		return
	}
	a, due := &s.alarm, s.due()
	if due == clock.Never || a.set && a.at <= due {
		return
	}
	a.set, a.at = true, due
	if a.timer == nil {
		a.timer = time.AfterFunc(due-now, s.ring)
	} else {
		a.timer.Reset(due - now)
	}
}

func (s *Stream) ring() {
	now := s.clock.Now()
	s.mu.Lock()
	defer s.unlock()
	s.alarm.set = false
	switch {
	case now < s.due():
	case s.reading:
		s.stalled = s.exceeded(now)
		s.tell(s.ending(s.stalled))
		s.cancel(s.stalled)
	case !s.wasRead && !s.toldUnread:
		s.toldUnread = true
		s.tell(Step{Kind: Unread})
	default:
		s.tell(s.ending(nil))
	}
	s.watch(now)
}

// exceeded returns the error for a read that has waited too long. The lock is held.
func (s *Stream) exceeded(now time.Duration) error {
	switch {
	case now < clock.Add(s.since, s.silence()):
		return s.limits.Exceeded(Total, s.limits.Total)
	case !s.gotData && s.limits.FirstData != 0:
		return s.limits.Exceeded(ToFirstData, s.silence())
	}
	return s.limits.Exceeded(Idle, s.silence())
}
