package adapter

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// replacements sends an attempt each second for half a minute, and returns the
// seconds at which one was told to replace its connection.
func replacements(after func(p *Peer, second int)) (at []int) {
	p := new(Peer)
	for second := range 30 {
		if p.Sent(time.Duration(second)*time.Second) == Replace {
			at = append(at, second)
		}
		after(p, second)
	}
	return at
}

func TestSilentPeerIsReplacedWithNoTimeout(t *testing.T) {
	assert.Equal(t, []int{10, 14, 18, 22, 26}, replacements(func(*Peer, int) {}))
}

func TestTimeoutShortensTheWait(t *testing.T) {
	assert.Equal(t, []int{4, 8, 12, 16, 20, 24, 28}, replacements(func(p *Peer, second int) {
		p.TimedOut(time.Duration(second) * time.Second)
	}))
}

func TestAnswerEndsASilenceAndItsTimeouts(t *testing.T) {
	assert.Equal(t, []int{13, 17, 21, 25, 29}, replacements(func(p *Peer, second int) {
		if second == 2 {
			p.TimedOut(2 * time.Second)
			p.Answered()
		}
	}))
}

func TestSlowCallsOneAfterAnotherRaiseNoDoubt(t *testing.T) {
	p := new(Peer)
	for i := range 10 {
		assert.Equal(t, NoDoubt, p.Sent(time.Duration(i)*time.Minute))
		p.Answered()
	}
}

func TestPeerStaysSilentBetweenReplacements(t *testing.T) {
	p := new(Peer)
	p.Sent(0)
	assert.Equal(t, Replace, p.Sent(SilentAfter))
	assert.Equal(t, Silent, p.Sent(SilentAfter+time.Second))
}

func TestRaceMakesAPeerSilentOnlyIfItHasAnsweredNothing(t *testing.T) {
	for answered, want := range map[bool]Doubt{false: Replace, true: NoDoubt} {
		p := new(Peer)
		p.Sent(0)
		if answered {
			p.Answered()
		}
		p.Sent(time.Second)
		p.Raced(0, 2*time.Second)
		assert.Equal(t, want, p.Sent(2*time.Second))
	}
}

func TestPeerIsTakenNoMoreOftenThanItsConnectionMayBeReplaced(t *testing.T) {
	var s Silence[int]
	var taken []time.Duration
	for now := time.Second; now <= 10*time.Second; now += time.Second {
		s.Of(0).Sent(now - time.Millisecond)
		s.Of(0).Raced(now-time.Millisecond, now)
		for range s.TakeSilent(now) {
			taken = append(taken, now)
		}
	}
	assert.Equal(t, []time.Duration{time.Second, 5 * time.Second, 9 * time.Second}, taken)
}

func TestManyPeersTakeBoundedMemoryAndHideNoSilentOne(t *testing.T) {
	var s Silence[int]
	s.Of(-1).Sent(0)
	for key := range 10 * maxPeers {
		s.Of(key).Sent(0)
		s.Of(key).Answered()
	}
	assert.Equal(t, []int{-1}, slices.Collect(s.TakeSilent(SilentAfter)))
	assert.Empty(t, slices.Collect(s.TakeSilent(SilentAfter)))

	for key := range 10 * maxPeers {
		s.Of(key).Sent(0)
	}
	assert.LessOrEqual(t, len(slices.Collect(s.TakeSilent(SilentAfter))), 2*maxPeers)
}

func TestKnownPeerCostsNoAllocation(t *testing.T) {
	var s Silence[string]
	host := string([]byte("users.test"))
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		p := s.Of(host)
		p.Sent(time.Second)
		p.Answered()
	}))
}
