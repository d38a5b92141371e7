package guard

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/resilient/resilient/internal/redact"
)

const (
	// period is how long the panics that follow a logged one are only counted.
	period = 10 * time.Second
	// maxPlaces bounds the places that have a period of their own.
	maxPlaces = 20
	// elsewhere stands for the places that found no room.
	elsewhere = "other functions"
)

// panicLog bounds what a Guard logs to two lines a period for each place: the
// first panic, and how many followed it.
type panicLog struct {
	mu      sync.Mutex // never held while logging
	periods map[string]*repeats
}

type repeats struct {
	since time.Time
	count int
}

func (l *panicLog) write(where string, e *PanicError) {
	if l.admit(where) {
		value := redact.Text(fmt.Sprint(e.Value), redact.LogLimit)
		logError("resilient: recovered a panic", slog.String("in", where), slog.String("panic", value),
			slog.String("stack", string(e.Stack)), slog.Int("count", 1))
	}
}

// admit reports whether a panic is the first of its period, and otherwise counts
// it. A timer exists only while a count is owed.
func (l *panicLog) admit(where string) bool {
	now := time.Now()
	l.mu.Lock()
	defer l.mu.Unlock()
	for place, r := range l.periods {
		// The age is negative if the period began outside a synctest bubble.
		if age := now.Sub(r.since); age < 0 || age >= period {
			delete(l.periods, place)
		}
	}
	if l.periods[where] == nil && len(l.periods) >= maxPlaces {
		where = elsewhere
	}
	r := l.periods[where]
	if r == nil {
		r = &repeats{since: now}
		l.periods[where] = r
		if where != elsewhere {
			return true
		}
	}
	r.count++
	if r.count == 1 {
		time.AfterFunc(period-now.Sub(r.since), func() { l.writeCount(where, r) })
	}
	return false
}

func (l *panicLog) writeCount(where string, r *repeats) {
	l.mu.Lock()
	count := r.count
	r.count = 0 // a panic that still finds this period starts another timer
	l.mu.Unlock()
	logError("resilient: recovered further panics", slog.String("in", where), slog.Int("count", count))
}

// logError survives a handler that panics, which there is nowhere left to report.
func logError(message string, attrs ...slog.Attr) {
	defer func() { _ = recover() }()
	slog.LogAttrs(context.Background(), slog.LevelError, message, attrs...)
}
