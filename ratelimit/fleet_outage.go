package ratelimit

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/resilient/resilient/internal/redact"
)

const (
	// An outage ends after so many timely answers in a row, so that a store which
	// is only just too slow does not delay calls again and again.
	recoveryAnswers = 3
	probeInterval   = 250 * time.Millisecond
	// usageMemory is the age at which use counts for about a third.
	usageMemory = 2 * time.Second
	// leastSpare is the part of the rate that is split evenly even if the fleet
	// used it all, so that a quiet process can still make some calls.
	leastSpare = 0.05
)

// outage is a time in which the store is down or slow.
type outage struct {
	since     time.Duration
	processes int
	failed    *account // probes ask for this one, since only its node may be down
	probing   bool
	nextProbe time.Duration
}

// usage has moving averages of the tokens a second that are taken from a bucket.
type usage struct {
	own, fleet float64
	weight     float64 // of the averages so far: it nears 1 as time passes
	taken      float64 // the store's count
	at         time.Duration
	started    bool
}

// add notes that the process took own tokens, and the store's count is now taken.
func (u *usage) add(own, taken float64, now time.Duration) {
	if u.started {
		elapsed := max(now-u.at, 1).Seconds()
		w := -math.Expm1(-elapsed / usageMemory.Seconds())
		u.own += w * (own/elapsed - u.own)
		u.fleet += w * (max(taken-u.taken, own)/elapsed - u.fleet)
		u.weight += w * (1 - u.weight)
	}
	u.taken, u.at, u.started = taken, now, true
}

// fraction returns the process's share of a rate: what it has used, and an equal
// part of what the fleet has not. The fractions of a fleet add up to about 1. The
// less is known of recent use, the nearer it is to an equal share.
func (u *usage) fraction(rate float64, processes int, now time.Duration) float64 {
	equal := 1 / float64(max(processes, 1))
	if u.fleet == 0 {
		return equal
	}
	spare := max(1-u.fleet/u.weight/rate, leastSpare)
	known := u.weight * math.Exp(-max(now-u.at, 0).Seconds()/usageMemory.Seconds())
	return known*((1-spare)*u.own/u.fleet+spare*equal) + (1-known)*equal
}

// share is the local bucket of an account. It outlasts an outage, so that many
// short ones do not each allow a burst.
type share struct {
	bucket   Limiter
	settings Settings
	fraction float64
	of       *outage
	maxCost  int
}

// shareOf returns the bucket that decides a's calls during the outage. Its burst
// is the share of the fleet's, but at least one call. The lock is held.
func (l *FleetLimiter) shareOf(a *account, cost int) *Limiter {
	sh := &a.share
	if sh.of != l.outage {
		sh.of, sh.maxCost = l.outage, 1
		sh.fraction = a.usage.fraction(l.settings.Rate, l.outage.processes, l.outage.since)
	}
	sh.maxCost = max(sh.maxCost, cost)
	s := Settings{
		Enabled: true, MaxWait: l.settings.MaxWait, Rate: max(sh.fraction*l.settings.Rate, math.SmallestNonzeroFloat64),
		Burst: max(int(sh.fraction*float64(min(l.settings.Burst, l.shared.burst))), sh.maxCost),
	}
	if s != sh.settings {
		_ = sh.bucket.Configure(s) // a part of valid settings is valid
	}
	sh.settings = s
	return &sh.bucket
}

func (l *FleetLimiter) takeFromShare(ctx context.Context, a *account, b *Limiter, cost int, left time.Duration) error {
	if _, err := b.Take(ctx, "", cost, left); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	a.spend(cost, a.share.settings.Burst, l.clock.Now())
	return nil
}

// Share returns the fraction of the rate that the process keeps to while the store
// is down, for the partition that found it so. Otherwise it returns 0.
func (l *FleetLimiter) Share() float64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.outage == nil {
		return 0
	}
	return l.outage.failed.share.fraction
}

// fallBack begins an outage and returns the change, unless there is one. The lock is held.
func (l *FleetLimiter) fallBack(a *account, processes int, cause error) *FleetChange {
	if l.outage != nil {
		return nil
	}
	l.outage = &outage{since: l.clock.Now(), processes: processes, failed: a, probing: true}
	l.shareOf(a, 1)
	keeps := fmt.Sprintf("keeps to its recent share, %.3g%% of the rate", 100*a.share.fraction)
	if processes == 0 {
		keeps = "knows of no other, and uses the whole rate"
	}
	return &FleetChange{FellBack: true, Partition: a.partition, Reason: fmt.Sprintf(
		"The fleet's store failed (%s), so this process %s.", redact.Error(cause, 512), keeps)}
}

// announce tells of an outage, and only then lets it be probed, so that its end
// is not told before its beginning.
func (l *FleetLimiter) announce(c FleetChange) {
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.outage.probing = false
	}()
	l.tell(c)
}

func (l *FleetLimiter) tell(c FleetChange) {
	if l.onChange != nil {
		l.guard.Contain("a rate limit's onChange", func() { l.onChange(c) })
	}
}

// startProbe tries the store in the background, if that is due. The lock is held.
func (l *FleetLimiter) startProbe(now time.Duration) {
	if o := l.outage; !o.probing && now >= o.nextProbe {
		o.probing = true
		go l.probe(o)
	}
}

func (l *FleetLimiter) probe(o *outage) {
	// A store that hangs applies every request when it wakes. So the first asks for
	// nothing, and what was used meanwhile is told only to a store that answers.
	_, err := l.send(o.failed, o.processes, func(now time.Duration) Request { return o.failed.inquiry(l.shared, o.processes, now) })
	for i := 1; i < recoveryAnswers && err == nil; i++ {
		_, err = l.send(o.failed, o.processes, func(now time.Duration) Request { return o.failed.request(l.shared, o.processes, nil, now) })
	}
	l.mu.Lock()
	now := l.clock.Now()
	o.probing, o.nextProbe = false, now+probeInterval
	if err == nil {
		l.outage = nil
	}
	l.mu.Unlock()
	if err == nil {
		l.tell(FleetChange{Partition: o.failed.partition, Reason: fmt.Sprintf(
			"The fleet's store answers again, after %v.", (now - o.since).Round(time.Millisecond))})
	}
}
