package breaker

import (
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/clock"
)

// minOverdue keeps a pause of our own scheduler from making quick calls overdue.
const minOverdue = 20 * time.Millisecond

// pulse is all that a healthy call touches in a closed circuit. It needs no lock.
//
// Invariant: the upper half of word counts answers, and the lower half counts
// the calls that were sent since the latest answer and are still out. An answer
// changes both in one step, so a call belongs to the lower half exactly while
// the upper half is what it was when the call was sent.
type pulse struct {
	word atomic.Uint64
	// uncounted is how many of the answers are not successes for the window to
	// collect: the first data of streams, and those added under the lock.
	uncounted atomic.Uint32
	enough    atomic.Uint32 // this many unanswered calls are too many; 0 means no number is
	overdueAt atomic.Int64  // when the call that made them enough is overdue
	peak      atomic.Int64  // the slowest recent answer; 0 if there was none
}

func (p *pulse) answers() uint32    { return uint32(p.word.Load() >> 32) }
func (p *pulse) unanswered() uint32 { return uint32(p.word.Load()) }

// send counts a call, and returns the number of answers before it.
func (p *pulse) send(now time.Duration) uint32 {
	w := p.word.Add(1)
	if uint32(w) == p.enough.Load() {
		p.overdueAt.Store(int64(clock.Add(now, p.patience())))
	}
	return uint32(w >> 32)
}

// expect sets how many unanswered calls are too many. If that many are out
// already, their time counts from now.
func (p *pulse) expect(enough uint32, now time.Duration) {
	if enough < p.enough.Load() && p.unanswered() < p.enough.Load() || p.enough.Load() == 0 {
		p.overdueAt.Store(int64(clock.Add(now, p.patience())))
	}
	p.enough.Store(enough)
}

// withdraw takes back a call that ended with no answer. It was sent after the
// given number of answers.
func (p *pulse) withdraw(answers uint32) {
	for {
		w := p.word.Load()
		if uint32(w>>32) != answers || uint32(w) == 0 || p.word.CompareAndSwap(w, w-1) {
			return
		}
	}
}

// succeed counts an answer that the window will collect as a success.
func (p *pulse) succeed() uint32 {
	for {
		w := p.word.Load()
		next := (w>>32 + 1) << 32
		if p.word.CompareAndSwap(w, next) {
			return uint32(next >> 32)
		}
	}
}

// answer counts an answer that the window will not collect.
func (p *pulse) answer() uint32 {
	p.uncounted.Add(1)
	return p.succeed()
}

// successes returns the total that the window should have collected. While an
// answer is being counted, it may be too low for a moment.
func (p *pulse) successes() uint32 {
	answers := p.answers()
	return answers - p.uncounted.Load()
}

// took learns from the time of an answer. Of two that race, either may win.
func (p *pulse) took(d time.Duration) {
	if int64(d) >= p.peak.Load() {
		p.peak.Store(int64(d) + 1)
	}
}

// patience is how long a call may go unanswered before it is overdue.
func (p *pulse) patience() time.Duration {
	peak := time.Duration(p.peak.Load())
	if peak == 0 {
		return clock.Never
	}
	return max(clock.Add(peak, peak), minOverdue)
}

// overdue reports whether too many calls have gone unanswered for too long.
func (p *pulse) overdue(now time.Duration) bool {
	enough := p.enough.Load()
	return enough > 0 && p.unanswered() >= enough && int64(now) >= p.overdueAt.Load()
}
