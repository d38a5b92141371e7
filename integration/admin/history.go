package admin

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

// The history is ten minutes long.
const (
	step  = 5 * time.Second
	steps = 120
)

// errorEvery is how often a command's last error is replaced.
const errorEvery = time.Second

// history samples every command once a step, whether or not anybody is looking.
// Reading statistics can run observers, so it is never done under a lock.
type history struct {
	reg    *command.Registry
	began  time.Time
	latest atomic.Int64 // the last step that has been sampled
	tracks sync.Map     // name to *track
	total  track        // the sum of all commands
}

func newHistory(reg *command.Registry) *history {
	h := &history{reg: reg, began: time.Now()}
	reader := reg.StatsReader()
	for _, name := range reg.Names() { // what happened before now belongs to no step
		st, _ := reader.Stats(name)
		t := h.track(name)
		t.newer.reading = new(read(&st))
		t.older = t.newer
	}
	return h
}

func (h *history) start(ctx context.Context) {
	stop := h.reg.Events().Observe(h.noteError, events.AttemptFailed, events.Throttled, events.CacheStoreFailed)
	ticker := time.NewTicker(step)
	go func() {
		defer stop()
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				h.sample()
			case <-ctx.Done():
				return
			}
		}
	}()
}

// sample numbers its step by the clock, so a pause of the process leaves a gap.
func (h *history) sample() {
	now := time.Now()
	n := int64(now.Sub(h.began) / step)
	if n == h.latest.Load() {
		return
	}
	var sum point
	v := vitals{reader: h.reg.StatsReader()}
	for _, name := range h.reg.Names() {
		h.examine(&v, name, now)
		if health, callers := v.health(); health.IsTroubled() {
			v.track.noteTrouble(callers, v.began, now)
		}
		p := v.track.advance(n, now, &v.Stats)
		sum.succeeded, sum.degraded, sum.failed = sum.succeeded+p.succeeded, sum.degraded+p.degraded, sum.failed+p.failed
	}
	h.total.mu.Lock()
	h.total.record(n, sum, 0)
	h.total.mu.Unlock()
	h.latest.Store(n)
}

func (h *history) end(n int64) time.Time { return h.began.Add(time.Duration(n) * step) }

func (h *history) track(name string) *track {
	t, ok := h.tracks.Load(name)
	if !ok { // the command is younger than the latest sample
		n := h.latest.Load()
		origin := baseline{h.end(n), &zeroReading}
		t, _ = h.tracks.LoadOrStore(name, &track{older: origin, newer: origin, step: n})
	}
	return t.(*track)
}

// noteError runs in every failed attempt, so it keeps only one error a second.
func (h *history) noteError(_ context.Context, e events.Event) {
	t := h.track(e.Command)
	if last := t.lastError.Load(); e.Err == nil || last != nil && e.Time.Sub(last.Time) < errorEvery {
		return
	}
	t.lastError.Store(&adminapi.LastError{Time: e.Time, Partition: redact.Clip(e.Partition, maxPartition), Error: redact.Error(e.Err, maxLastError)})
}
