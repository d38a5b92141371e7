package admin

import (
	"slices"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const (
	// maxFolded is how many names a change to many commands remembers. Beyond
	// that it is listed for every name.
	maxFolded = 32
	// flapWindow is how soon trouble must come back to count as the same trouble.
	flapWindow = time.Minute
)

// fold brings the list up to date with item. It reports whether an earlier item
// now stands for it, so that it need not be added.
func (l *feedList) fold(item *feedItem) bool {
	switch item.kind {
	case events.CircuitOpened:
		item.Continued = l.endProbe(item) // which shows only if the first opening has been dropped
		return l.begin(item, events.CircuitClosed)
	case events.CircuitClosed:
		l.endProbe(item)
		l.end(item, events.CircuitOpened)
	case events.LimitLowered:
		return l.begin(item, events.LimitLifted)
	case events.LimitLifted:
		l.end(item, events.LimitLowered)
	case events.SettingsChanged:
		return l.sameChange(item)
	}
	return false
}

// last returns the index of the last item of that kind about the same partition as item, or -1.
func (l feedList) last(item *feedItem, kind events.Kind) int {
	for i := len(l) - 1; i >= 0; i-- {
		if l[i].kind == kind && l[i].Command == item.Command && l[i].Partition == item.Partition {
			return i
		}
	}
	return -1
}

// endProbe removes the half-open state that item ends, and reports whether there was one.
func (l *feedList) endProbe(item *feedItem) bool {
	probe := l.last(item, events.CircuitHalfOpened)
	if probe >= 0 {
		l.remove(probe)
	}
	return probe >= 0
}

// begin notes the start of what an event of the kind end will end. A start that
// has not ended takes item in. One that ended only a moment ago is replaced by
// item, which takes over its time.
func (l *feedList) begin(item *feedItem, end events.Kind) bool {
	item.Ongoing = true
	started, ended := l.last(item, item.kind), l.last(item, end)
	if started < 0 {
		return false
	}
	start := &(*l)[started]
	if start.Ongoing {
		start.Repeats++
		start.Latest = item.Time
		return true
	}
	if ended > started && item.Time.Sub((*l)[ended].Time) < flapWindow {
		item.Time, item.Latest = start.Time, item.Time
		item.Repeats, item.Flaps, item.Continued = start.Repeats, start.Flaps+1, start.Continued
		l.remove(ended)
		l.remove(started)
	}
	return false
}

func (l feedList) end(item *feedItem, start events.Kind) {
	if i := l.last(item, start); i >= 0 {
		l[i].Ongoing = false
	}
}

// sameChange makes one item of an update that reached several commands.
func (l feedList) sameChange(item *feedItem) bool {
	if len(l) == 0 {
		return false
	}
	last := &l[len(l)-1]
	sameEffect := func(a, b adminapi.Difference) bool { return a.Key == b.Key && a.To == b.To }
	if item.Time.Sub(last.Time) > time.Second || !slices.EqualFunc(last.Changes, item.Changes, sameEffect) {
		return false
	}
	last.Repeats++
	if len(last.others) < maxFolded {
		last.others = append(last.others, item.Command)
	}
	return true
}
