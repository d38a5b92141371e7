package resilientslog

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/internal/catalog"
	"github.com/resilient/resilient/integration/internal/telemetry"
	"github.com/resilient/resilient/internal/guard"
)

const (
	period      = 10 * time.Second
	maxSubjects = 20 // of one topic in a period
)

// limiter lets the first event of a subject through, and holds its repeats
// until the period ends. It has a timer only while it knows a subject.
type limiter struct {
	out   output
	guard guard.Guard

	mu       sync.Mutex // never held while logging
	subjects map[subject]*repeats
	used     [catalog.NumTopics]int
	overflow [events.NumKinds]int
	seen     uint64 // numbers the events
	timer    *time.Timer
	stopped  bool
}

// subject is what like events have in common.
type subject struct {
	kind            events.Kind
	command, detail string
	ran             bool // keeps rejections apart, so that a flood of them does not hide the dependency's own error
}

type repeats struct {
	count  int
	latest events.Event
	number uint64 // of latest
}

func subjectOf(e *events.Event) subject {
	s := subject{kind: e.Kind, command: e.Command, ran: e.Attempt > 0}
	switch {
	case catalog.Kinds[e.Kind].Topic.Shared():
		s.detail = e.Partition
	case e.Kind == events.SettingsChanged:
		s.detail = e.String()
	case e.Kind == events.SettingsRejected:
		s.detail = telemetry.ErrorText(e.Err)
	}
	return s
}

func (l *limiter) observe(ctx context.Context, e events.Event) {
	if !l.out.wants(ctx, e.Kind) {
		return
	}
	first := l.admit(subjectOf(&e), &e)
	if first {
		l.out.event(ctx, &e, 1)
	}
}

// admit reports whether e is to be logged now, and otherwise counts it.
func (l *limiter) admit(s subject, e *events.Event) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.seen++
	switch r, topic := l.subjects[s], catalog.Kinds[s.kind].Topic; {
	case l.stopped:
	case r != nil:
		r.count, r.latest, r.number = r.count+1, *e, l.seen
	case l.used[topic] == maxSubjects:
		l.overflow[s.kind]++
	default:
		l.subjects[s] = &repeats{}
		l.used[topic]++
		if l.timer == nil {
			l.timer = time.AfterFunc(period, l.flush)
		}
		return true
	}
	return false
}

// flush ends a period and logs what it held.
func (l *limiter) flush() {
	pending, overflow := l.endPeriod()
	slices.SortFunc(pending, func(a, b repeats) int { return cmp.Compare(a.number, b.number) })
	l.guard.Contain("a log handler", func() {
		for _, r := range pending {
			l.out.event(context.Background(), &r.latest, r.count)
		}
		l.out.overflow(&overflow)
	})
}

// endPeriod forgets the subjects that went quiet. After an overflow it forgets
// all, so that the same few cannot keep the room for ever.
func (l *limiter) endPeriod() (pending []repeats, overflow [events.NumKinds]int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var none [events.NumKinds]int
	overflow, l.overflow = l.overflow, none
	crowded := overflow != none
	for s, r := range l.subjects {
		if r.count > 0 {
			pending = append(pending, *r)
		}
		if r.count == 0 || crowded || l.stopped {
			delete(l.subjects, s)
			l.used[catalog.Kinds[s.kind].Topic]--
		}
		*r = repeats{}
	}
	if l.timer != nil {
		l.timer.Stop()
	}
	l.timer = nil
	if len(l.subjects) > 0 {
		l.timer = time.AfterFunc(period, l.flush)
	}
	return pending, overflow
}

func (l *limiter) stop() {
	l.mu.Lock()
	l.stopped = true
	l.mu.Unlock()
	l.flush()
}
