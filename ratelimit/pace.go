package ratelimit

import (
	"math"
	"time"
)

// The rule of a learned pace. A call counts as accepted unless it was throttled.
//
// Pacing begins once well over a quarter of the calls are throttled. Each throttled call
// then sets the pace a little above the rate that has lately been accepted, so a true limit
// goes on throttling a few. While none is, the pace doubles ever faster, and so lifts. It
// also lifts if it does not help: if the share that is throttled does not fall.
const (
	// tolerated is the share of throttled calls that needs no pace.
	tolerated = 0.25
	// evidence is how many throttled calls more or fewer than expected are not chance.
	evidence = 12
	// headroom is how much more is sent than is accepted.
	headroom = 1.05
	// The accepted rate is measured over one to two periods, each with periodCalls at the least.
	period      = 5 * time.Second
	periodCalls = 20
	// calmFor, and calmCalls, with nothing throttled are more than a true limit leaves. A
	// limit that counts by the second throttles once in each.
	calmFor   = 1500 * time.Millisecond
	calmCalls = 16
	// While nothing is accepted, calls are apart by that time divided by dryCalls.
	dryCalls = 3
	// A pace helps if it leaves less than this part of the share that was throttled without it.
	helps = 0.6
	// proof is the credit from which a pace may refuse a call.
	proof = 3
	// trial is how long a pace has to find the accepted rate.
	trial = 5 * time.Second
	// After a pace that never helped, none is tried for rest, which doubles up to maxRest.
	rest    = time.Minute
	maxRest = 16 * time.Minute
	// forgetAfter with nothing throttled ends a pace that too few calls have tested.
	forgetAfter = 30 * time.Second
	// slack is how far turns may lag, so that coarse timers do not lower the pace.
	slack = 10 * time.Millisecond
)

// pace is the state of the rule for one quota.
type pace struct {
	sent        int64     // calls so far
	latest      time.Time // the turn of the last one
	throttledAt time.Time // when throttling was last heard of
	restUntil   time.Time
	rests       time.Duration // the length of the last rest

	free    count    // of the calls that went with no pace
	spacing *spacing // nil while there is no pace
}

// count is of the calls since some time.
type count struct {
	began     time.Time
	before    int64 // calls that were sent earlier
	throttled int64
}

// spacing is a pace in force. Its counts end at the newest throttled call, since nothing is
// known yet of later ones.
type spacing struct {
	count
	newest       int64     // the number of that call
	here         mark      // as of that call
	dryFrom      time.Time // nothing that was sent since has been accepted
	from, middle mark      // the accepted rate is measured since from, and will be since middle

	base, dry  time.Duration // between two calls, by the accepted rate and by the time with none
	calm       float64       // the calls with nothing throttled in which base is halved
	answerTime time.Duration // how long throttling takes to be heard of

	credit float64 // how many fewer calls were throttled than helps allows, up to evidence
}

// mark is how many calls had been accepted when one was sent.
type mark struct {
	at       time.Time
	accepted int64
}

// send counts a call, and returns its number.
func (p *pace) send(now time.Time) int64 {
	if turn := p.latest.Add(p.interval(now)); turn.Before(now) && now.Sub(turn) <= slack {
		p.latest = turn
	} else {
		p.latest = now
	}
	p.sent++
	return p.sent
}

// wait returns the time until the next turn.
func (p *pace) wait(now time.Time) time.Duration {
	interval := p.interval(now)
	if interval == 0 {
		return 0
	}
	return max(p.latest.Add(interval).Sub(now), 0)
}

// interval returns the time between two calls, which is 0 with no pace.
func (p *pace) interval(now time.Time) time.Duration {
	s := p.spacing
	if s == nil || p.forgettable(now) {
		return 0
	}
	return time.Duration(max(float64(s.base)/p.growth(s.calm, now), float64(s.dry)/p.growth(0.5, now)))
}

// growth doubles with each calm calls after the first since one was throttled, but no faster
// than throttling could be heard of.
func (p *pace) growth(calm float64, now time.Time) float64 {
	calms := float64(p.sent-p.spacing.newest) / calm
	answers := float64(now.Sub(p.throttledAt)) / float64(max(p.spacing.answerTime, 1))
	return math.Exp2(max(min(calms, answers)-1, 0))
}

// isProved reports whether a call out of turn would be throttled, or take another's place.
func (p *pace) isProved(now time.Time) bool {
	return p.interval(now) > 0 && p.spacing.credit >= proof && p.growth(p.spacing.calm, now) < 2
}

// freeShare returns the share that was throttled before the pace began.
func (p *pace) freeShare() float64 {
	return float64(p.free.throttled) / float64(p.spacing.before-p.free.before)
}

func (p *pace) forgettable(now time.Time) bool { return now.Sub(p.throttledAt) >= forgetAfter }

// lift ends any pace, and counts anew.
func (p *pace) lift(now time.Time) { p.spacing, p.free = nil, count{began: now, before: p.sent} }

// throttle takes the news that a call was throttled. Its number is 0 if it was not counted.
func (p *pace) throttle(number int64, sent, now time.Time) {
	if p.forgettable(now) {
		p.lift(now)
	}
	p.throttledAt = now
	switch {
	case number <= p.free.before:
	case p.spacing == nil:
		p.free.throttled++
		p.watch(sent, now)
	case number <= p.spacing.before:
		p.free.throttled++
	default:
		p.judge(number, now)
		if p.spacing != nil {
			p.spacing.follow(number, sent, now)
		}
	}
}

// watch begins a pace if the free calls ask for one.
func (p *pace) watch(sent, now time.Time) {
	excess := float64(p.free.throttled) - tolerated*float64(p.sent-p.free.before)
	switch {
	case now.Before(p.restUntil), excess < -evidence && now.Sub(p.free.began) > time.Second:
		p.lift(now) // so that old counts hide nothing
	case excess >= evidence:
		start := mark{at: now}
		p.spacing = &spacing{
			count: count{began: now, before: p.sent}, newest: p.sent, here: start, dryFrom: now, from: start, middle: start,
			base: now.Sub(sent) / dryCalls, calm: 1, answerTime: now.Sub(sent),
		}
	}
}

// judge lifts a pace that does not help, given a further throttled call.
func (p *pace) judge(number int64, now time.Time) {
	s, allowed := p.spacing, helps*p.freeShare()
	credit := min(s.credit+allowed*float64(max(number-s.newest, 0)), evidence)
	s.credit = max(credit-1, 0)
	if credit >= 1 || now.Sub(s.began) < trial {
		return
	}
	if now.Sub(s.began) >= 2*trial && float64(s.throttled) < allowed*float64(s.newest-s.before) { // it did help, so the limit has changed
		p.rests = 0
	} else {
		p.rests = min(max(2*p.rests, rest), maxRest)
	}
	p.restUntil = now.Add(p.rests)
	p.lift(now)
}

// follow sets the pace from a throttled call.
func (s *spacing) follow(number int64, sent, now time.Time) {
	s.throttled++
	if number > s.newest {
		s.newest, s.here.at, s.answerTime = number, sent, now.Sub(sent)
	}
	accepted := s.newest - s.before - s.throttled
	if accepted > s.here.accepted {
		s.dryFrom = s.here.at
	}
	s.here.accepted = accepted
	if s.here.at.Sub(s.middle.at) >= period && accepted-s.middle.accepted >= periodCalls {
		s.from, s.middle = s.middle, s.here
	}
	calls, span := float64(max(accepted-s.from.accepted, 0)), max(s.here.at.Sub(s.from.at), time.Millisecond)
	s.base = time.Duration(float64(span) / max(headroom*calls+1, dryCalls))
	s.dry = s.here.at.Sub(s.dryFrom) / dryCalls
	// After few accepted calls the rate is a guess, and so it grows early.
	s.calm = max(min(max(calls*calmFor.Seconds()/span.Seconds(), calmCalls), calls/2), 1)
}
