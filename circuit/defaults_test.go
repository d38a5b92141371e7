package circuit_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

// plain is the default circuit as docs/circuit.md tells it, for calls that are
// made one after another and take 10 ms. Times are in seconds.
type plain struct {
	now float64

	known                             bool
	succeeded, gap, longest, usualRun float64
	failures                          []float64 // when each of the run ended

	open                 bool
	began, from, until   float64 // of the outage, and of the refusals
	round, blind, waited float64
}

const callTime = 0.01

func (m *plain) neededCalls() int { return int(math.Round(20 * min(1+m.usualRun, 50))) }

func (m *plain) neededTime() float64 { return min(max(1, 10*m.gap, 2*m.longest), 300) }

func (m *plain) lasted() float64 {
	sum := callTime
	for i := 1; i < len(m.failures); i++ {
		sum += min(m.failures[i]-m.failures[i-1], m.neededTime()/2)
	}
	return sum
}

func (m *plain) succeed() {
	if m.open {
		m.usualRun += (float64(m.neededCalls()) - m.usualRun) / 8
	} else {
		if m.known {
			gap := min(m.now-m.succeeded, m.neededTime())
			m.longest = max(gap, m.longest*math.Exp2((m.succeeded-m.now)/60))
			m.gap += (gap - m.gap) / 8
		}
		m.usualRun += (float64(min(len(m.failures), m.neededCalls())) - m.usualRun) / 8
	}
	m.known, m.open, m.succeeded, m.failures = true, false, m.now, nil
}

// fail reports whether the failure opens the circuit.
func (m *plain) fail() bool {
	m.failures = append(m.failures, m.now)
	if m.open || len(m.failures) < m.neededCalls() || m.known && m.lasted() < m.neededTime()-1e-7 {
		return false
	}
	m.open, m.began, m.round, m.blind = true, m.now-min(m.lasted(), 1), 2*m.gap, 0
	if !m.known {
		m.round, m.blind = 0.001, 1
	}
	return true
}

// wait begins a wait at from. Its length is drawn at random, so the model takes
// that from the breaker, and checks its bounds.
func (m *plain) wait(t *rapid.T, b *circuit.Breaker, from float64) {
	_, err := b.AdmitNoProbe(t.Context(), 0)
	var refusal *circuit.OpenError
	require.ErrorAs(t, err, &refusal)
	m.from, m.until = from, m.now+refusal.RetryAfter().Seconds()
	m.waited = m.until - m.from
	require.InEpsilon(t, min(max(0.08*(m.now-m.began), 0.025), 1.15), m.waited, 0.101)
}

// call makes one call, and checks that it is admitted just if the model says so.
func (m *plain) call(t *rapid.T, b *circuit.Breaker, o circuit.Outcome) {
	ticket, err := b.Allow()
	refused := m.open && m.now >= m.from && m.now < m.until
	require.Equal(t, refused, err != nil)
	require.Equal(t, m.open && !refused, ticket.Probe())
	ends := m.from
	if due := m.now - m.until; m.open && due >= 0 {
		ends = m.now + m.round
		if m.blind > 0 {
			m.blind -= m.round
			m.round = min(2*m.round, m.blind)
		}
		if due < 0.025 {
			due = 0
		}
		m.wait(t, b, ends+min(due, 1))
	}
	m.sleep(10 * ms)
	ticket.Done(o, 10*ms)
	switch {
	case refused:
	case o == circuit.Success:
		m.succeed()
	case m.fail():
		m.wait(t, b, m.now)
	case m.open && ends < m.from && m.now < m.from:
		m.from = max(ends, m.now)
		m.until = m.from + m.waited
	}
}

func (m *plain) sleep(d time.Duration) {
	time.Sleep(d)
	m.now += d.Seconds()
}

// stretch draws some calls that are alike.
func stretch(t *rapid.T) (outcomes []circuit.Outcome, pause time.Duration) {
	fails := rapid.SampledFrom([]int{0, 1, 5, 30, 200}).Draw(t, "failures for each success")
	pause = rapid.SampledFrom([]time.Duration{1, 1003, 37001, 701003, 3000007}).Draw(t, "pause") * time.Microsecond
	each := append(slices.Repeat([]circuit.Outcome{circuit.Failure}, fails), circuit.Success)
	return slices.Repeat(each, 200)[:rapid.IntRange(1, 200).Draw(t, "calls")], pause
}

func TestDefaultsFollowThePlainModel(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b, err := circuit.New(circuit.DefaultSettings(), circuit.Options{})
			require.NoError(t, err)
			m := &plain{gap: 1}
			for range 8 {
				outcomes, pause := stretch(t)
				for _, o := range outcomes {
					m.call(t, b, o)
					st := b.Stats()
					require.Equal(t, m.open, st.State != circuit.Closed)
					require.Equal(t, m.neededCalls(), st.OpensAfter)
					if m.known {
						require.InDelta(t, m.neededTime(), st.OpensAfterTime.Seconds(), 1e-5)
					}
					m.sleep(pause)
				}
			}
		})
	})
}

// Here calls overlap, and nothing reads the statistics, so that successes go
// without the lock. The model is only the list of outcomes.
func TestDefaultsRefuseOnlyOnProof(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			b, err := circuit.New(circuit.DefaultSettings(), circuit.Options{})
			require.NoError(t, err)
			type call struct {
				circuit.Ticket
				sent time.Time
			}
			var out, run []call // run has the failures since the latest success
			var succeeded time.Time
			for range 8 {
				outcomes, pause := stretch(t)
				together := rapid.IntRange(0, 30).Draw(t, "calls out together")
				for _, o := range outcomes {
					time.Sleep(pause)
					if ticket, err := b.Allow(); err == nil {
						out = append(out, call{ticket, time.Now()})
					}
					if len(out) <= together {
						continue
					}
					c, was := out[0], b.State()
					out = out[1:]
					c.Done(o, time.Since(c.sent))
					switch is := b.State(); {
					case o == circuit.Success && was == circuit.Closed:
						require.Equal(t, circuit.Closed, is)
					case o == circuit.Success && c.Probe() && was == circuit.Open && is == circuit.Closed:
						out = nil // they belong to the outage
					case was == circuit.Closed && is != circuit.Closed:
						require.GreaterOrEqual(t, len(run)+1, 20)
						require.GreaterOrEqual(t, time.Since(succeeded), time.Second-ms)
						out = nil
					}
					if run = append(run, c); o == circuit.Success {
						run, succeeded = nil, time.Now()
					}
				}
			}
		})
	})
}
