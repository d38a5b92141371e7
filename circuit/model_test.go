package circuit_test

import (
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

// model is a breaker written the plainest way: a list of every outcome.
type model struct {
	circuit.Settings
	now time.Duration

	state      circuit.State
	generation int
	outcomes   []outcome
	streak     int
	openFor    time.Duration
	until      time.Duration
	successes  int
	probes     map[int]time.Duration // by id, when the slot comes back
	ids        int
	changes    []circuit.State
}

type outcome struct {
	at           time.Duration
	failed, slow bool
}

type pass struct {
	circuit.Ticket
	generation, id int
}

func (m *model) enter(s circuit.State) {
	if s != m.state {
		m.changes = append(m.changes, s)
	}
	m.state, m.successes, m.probes = s, 0, map[int]time.Duration{}
	if m.generation++; s == circuit.Closed {
		m.outcomes, m.streak = nil, 0
	}
}

func (m *model) open(d time.Duration) {
	m.enter(circuit.Open)
	m.openFor, m.until = d, m.now+d
}

func (m *model) current() circuit.State {
	if m.state == circuit.Open && m.now >= m.until {
		m.enter(circuit.HalfOpen)
	}
	return m.state
}

func (m *model) allow() (pass, bool) {
	m.ids++
	switch m.current() {
	case circuit.Open:
		return pass{}, false
	case circuit.HalfOpen:
		maps.DeleteFunc(m.probes, func(_ int, until time.Duration) bool { return until <= m.now })
		if len(m.probes)+m.successes >= m.Probes {
			return pass{}, false
		}
		m.probes[m.ids] = m.now + m.OpenFor
	}
	return pass{generation: m.generation, id: m.ids}, true
}

func (m *model) done(p pass, o circuit.Outcome, slow bool) {
	delete(m.probes, p.id)
	switch failed := o == circuit.Failure; {
	case p.generation != m.generation || o == circuit.Ignored:
	case m.state == circuit.Closed:
		m.count(outcome{m.now, failed, slow})
	case failed || slow:
		m.open(max(min(2*m.openFor, m.MaxOpenFor), m.OpenFor))
	default:
		if m.successes++; m.successes == m.Probes {
			m.enter(circuit.Closed)
		}
	}
}

func (m *model) count(o outcome) {
	m.outcomes = append(m.outcomes, o)
	if m.streak++; !o.failed {
		m.streak = 0
	}
	var calls, failures, slow float64
	for _, o := range m.outcomes {
		if step := m.Window / 10; m.now/step-o.at/step < 10 {
			if calls++; o.failed {
				failures++
			}
			if o.slow {
				slow++
			}
		}
	}
	if int(calls) < m.MinCalls && m.streak >= m.MinCalls ||
		int(calls) >= m.MinCalls && (failures/calls >= m.FailureRate || slow/calls >= m.SlowRate) {
		m.open(m.OpenFor)
	}
}

func TestBreakerFollowsThePlainModel(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			s := circuit.DefaultSettings()
			s.MinCalls, s.Probes = rapid.IntRange(1, 8).Draw(t, "min calls"), rapid.IntRange(1, 3).Draw(t, "probes")
			s.FailureRate = rapid.SampledFrom([]float64{0.2, 0.5, 1}).Draw(t, "rate")
			s.MaxOpenFor = rapid.SampledFrom([]time.Duration{0, 12 * time.Second}).Draw(t, "max open for")
			s.SlowCall, s.OpenFor = time.Second, 5*time.Second
			var changes []circuit.State
			b, err := circuit.New(s, circuit.Options{OnChange: func(s circuit.State) { changes = append(changes, s) }})
			require.NoError(t, err)
			m := &model{Settings: s}
			var out []pass
			for range 400 {
				switch step := rapid.IntRange(0, 40).Draw(t, "step"); {
				case step < 16:
					ticket, err := b.Allow()
					p, ok := m.allow()
					if require.Equal(t, ok, err == nil); ok {
						p.Ticket = ticket
						out = append(out, p)
					}
				case step < 33 && len(out) > 0:
					i := len(out) - 1 - rapid.IntRange(0, len(out)-1).Draw(t, "call")
					o := rapid.SampledFrom([]circuit.Outcome{circuit.Success, circuit.Success, circuit.Failure, circuit.Ignored}).Draw(t, "outcome")
					took := rapid.SampledFrom([]time.Duration{0, 0, 0, time.Second, time.Second + 1}).Draw(t, "took")
					out[i].Done(o, took)
					m.done(out[i], o, took > s.SlowCall)
					out = slices.Delete(out, i, i+1)
				case step < 38:
					d := rapid.SampledFrom([]time.Duration{time.Second / 2, time.Second, 5*time.Second - 1, 5 * time.Second, time.Minute}).Draw(t, "pause")
					time.Sleep(d)
					synctest.Wait()
					m.now += d
				case step < 40:
					require.Equal(t, m.current(), b.Stats().State)
				default:
					b.Reset()
					m.enter(circuit.Closed)
				}
				require.Equal(t, m.changes, changes)
			}
		})
	})
}
