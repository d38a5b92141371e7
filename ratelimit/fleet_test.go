package ratelimit

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/testutil/quiet"
)

// fleet is one bucket as Request describes it, and the processes that use it.
type fleet struct {
	limiters []*FleetLimiter
	requests atomic.Int64

	mu      sync.Mutex
	network func() error
	forgets func() bool // whether it has lost the bucket, if given
	missing float64
	taken   float64
	at      time.Time
	stocks  map[string]stock
	changes []FleetChange
	used    []use
}

type stock struct {
	tokens  int
	expires time.Time
}

type use struct {
	process, cost int
	at            time.Time
}

func takes(d time.Duration) func() error { return func() error { time.Sleep(d); return nil } }

func newFleet(processes int, s Settings) *fleet {
	f := &fleet{network: takes(200 * time.Microsecond), stocks: map[string]stock{}, at: time.Now()}
	s.Enabled = true
	for range processes {
		l := NewFleetLimiter(f, "g", func(c FleetChange) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.changes = append(f.changes, c)
		})
		_ = l.Configure(s) // or else it is off, and admits too much
		f.limiters = append(f.limiters, l)
	}
	return f
}

func (f *fleet) setNetwork(network func() error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.network = network
}

func (f *fleet) Pause(string, uint64, time.Duration) {}

func (f *fleet) Status() Status { return Status{Processes: len(f.limiters)} }

func (f *fleet) Take(_ context.Context, r Request) (g Grant, _ error) {
	f.requests.Add(1)
	f.mu.Lock()
	network := f.network
	f.mu.Unlock()
	if err := network(); err != nil {
		return g, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	held := func() (n float64) {
		for _, s := range f.stocks {
			if time.Now().Before(s.expires) {
				n += float64(s.tokens)
			}
		}
		return n
	}
	take := func(n int) { f.missing, f.taken = f.missing+float64(n), f.taken+float64(n) }
	burst := float64(r.Burst)
	if f.forgets != nil && f.forgets() {
		f.missing, f.taken, f.at = r.Missing, 0, time.Now()
		clear(f.stocks)
	}
	f.missing, f.at = max(f.missing-time.Since(f.at).Seconds()*r.Rate, held()), time.Now()
	take(r.Spent)
	for _, call := range r.Calls {
		wait := timeToGain(f.missing+float64(call.Tokens)-burst, r.Rate)
		if wait <= call.MaxWait {
			take(call.Tokens)
		}
		g.Waits = append(g.Waits, wait)
	}
	f.stocks[r.Holder] = stock{r.Kept, time.Now().Add(r.StockLife)}
	g.Stock = max(int(min(float64(r.Stock.Tokens), burst-f.missing+r.Stock.MaxWait.Seconds()*r.Rate, (burst/2-held())/2)), 0)
	f.stocks[r.Holder] = stock{r.Kept + g.Stock, time.Now().Add(r.StockLife)}
	take(g.Stock)
	g.Level, g.Taken = burst-f.missing, f.taken
	return g, nil
}

// load has each process offer its tokens a second for d. It returns how many calls
// were made, and how many of them were delayed.
func (f *fleet) load(d time.Duration, cost int, rates ...float64) (calls, delayed int64) {
	var made, late atomic.Int64
	var wg sync.WaitGroup
	for i, rate := range rates {
		gap := time.Duration(float64(cost) / rate * float64(time.Second))
		wg.Go(func() {
			for range d / gap {
				time.Sleep(gap)
				made.Add(1)
				wg.Go(func() {
					began := time.Now()
					err := f.limiters[i].Take(context.Background(), "", cost, time.Minute)
					if time.Since(began) > 0 {
						late.Add(1)
					}
					if err == nil {
						f.mu.Lock()
						defer f.mu.Unlock()
						f.used = append(f.used, use{i, cost, time.Now()})
					}
				})
			}
		})
	}
	wg.Wait()
	return made.Load(), late.Load()
}

// tally returns the tokens used since the last call: in all, by process, and in the busiest second.
func (f *fleet) tally() (total int, byProcess []int, peak int) {
	byProcess = make([]int, len(f.limiters))
	first, inWindow := 0, 0
	for _, u := range f.used {
		total, inWindow = total+u.cost, inWindow+u.cost
		byProcess[u.process] += u.cost
		for ; u.at.Sub(f.used[first].at) >= time.Second; first++ {
			inWindow -= f.used[first].cost
		}
		peak = max(peak, inWindow)
	}
	f.used = nil
	return total, byProcess, peak
}

// uneven splits a load so that the nth process has 1/n of the first one's.
func uneven(processes int, total float64) (rates []float64) {
	sum := 0.0
	for n := range processes {
		sum += 1 / float64(n+1)
	}
	for n := range processes {
		rates = append(rates, total/sum/float64(n+1))
	}
	return rates
}

func bubble(t *testing.T, test func(*testing.T)) {
	synctest.Test(t, func(t *testing.T) {
		defer time.Sleep(2 * time.Hour) // for requests that hang
		test(t)
	})
}

func TestOverloadedFleetUsesTheQuotaAndNoMore(t *testing.T) {
	for _, c := range []struct {
		Settings
		cost int
	}{
		{Settings{Rate: 100, Burst: 100}, 1},
		{Settings{Rate: 100, Burst: 1, MaxWait: 100 * time.Millisecond}, 1},
		{Settings{Rate: 1000, Burst: 100}, 1},
		{Settings{Rate: 1000, Burst: 1000, MaxWait: 50 * time.Millisecond}, 1},
		{Settings{Rate: 2000, Burst: 1}, 1},
		{Settings{Rate: 10000, Burst: 5000}, 70},
	} {
		bubble(t, func(t *testing.T) {
			f := newFleet(20, c.Settings)
			f.load(time.Second, c.cost, uneven(20, c.Rate/2)...) // leaves stocks, beside a bucket that fills
			f.tally()
			f.load(3*time.Second, c.cost, uneven(20, 3*c.Rate)...)
			total, byProcess, peak := f.tally()
			assert.LessOrEqual(t, peak, int(c.Rate)+c.Burst, "%+v", c)
			assert.GreaterOrEqual(t, float64(total), 0.95*(3*c.Rate+float64(c.Burst)), "%+v", c)
			assert.Positive(t, slices.Max(byProcess[15:]), "the quiet ones are not shut out: %+v", c)
			assert.Empty(t, f.changes)
		})
	}
}

func TestFleetBelowTheQuotaIsNotRefusedAndSeldomWaits(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(20, Settings{Rate: 10000, Burst: 5000})
		calls, delayed := f.load(2*time.Second, 1, uneven(20, 8000)...)
		total, _, _ := f.tally()
		assert.EqualValues(t, calls, total)
		assert.Less(t, delayed, calls/50)
		assert.Less(t, f.requests.Load(), calls/10)
	})
}

func TestProcessesKeepToTheirRecentSharesWhileTheStoreFails(t *testing.T) {
	quiet.Capture(t)
	for cause, network := range map[string]func() error{
		"refused":               func() error { return errors.New("refused") },
		"boom":                  func() error { panic("boom") },
		"no answer within 50ms": takes(time.Hour),
		"within 50ms":           takes(60 * time.Millisecond),
	} {
		bubble(t, func(t *testing.T) {
			f := newFleet(3, Settings{Rate: 200, Burst: 20})
			f.load(10*time.Second, 1, 160, 30, 10)
			f.setNetwork(network)
			f.load(time.Second, 1, 300, 300, 300)
			f.tally()
			f.requests.Store(0)

			_, delayed := f.load(4*time.Second, 1, 300, 300, 300)
			total, byProcess, _ := f.tally()
			assert.Zero(t, delayed)
			assert.InEpsilon(t, 4*200, total, 0.1)
			assert.InDeltaSlice(t, []int{4 * 160, 4 * 30, 4 * 10}, byProcess, 50)
			assert.LessOrEqual(t, f.requests.Load(), int64(3*4*4))
			assert.InDelta(t, 0.8, f.limiters[0].Share(), 0.06)

			f.setNetwork(takes(time.Millisecond))
			f.load(time.Second, 1, 10, 10, 300)
			_, byProcess, _ = f.tally()
			assert.Greater(t, byProcess[2], 100)
			assert.Zero(t, f.limiters[0].Share())
			require.Len(t, f.changes, 6)
			assert.Contains(t, f.changes[0].Reason, cause)
			assert.Equal(t, []bool{true, false}, []bool{f.changes[2].FellBack, f.changes[3].FellBack})
		})
	}
}

func TestShareFollowsLiveSettingsAndAdmitsACostlyCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		s := Settings{Enabled: true, Rate: 100, Burst: 10}
		f := newFleet(10, s)
		f.setNetwork(takes(time.Hour))
		assert.NoError(t, f.limiters[0].Take(t.Context(), "cold", 8, time.Minute))
		s.Rate = 1000
		require.NoError(t, f.limiters[0].Configure(s))
		f.load(time.Second, 1, 2000)
		total, _, _ := f.tally()
		assert.InDelta(t, 100, total, 5)
	})
}

func TestWaitForTheStoreEndsWithTheCall(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(1, Settings{Rate: 1, Burst: 10})
		f.setNetwork(takes(40 * time.Millisecond))
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		began := time.Now()
		assert.ErrorIs(t, f.limiters[0].Take(ctx, "", 1, time.Minute), context.DeadlineExceeded)
		assert.ErrorIs(t, f.limiters[0].Take(t.Context(), "", 1, time.Millisecond), ErrLimited)
		assert.Equal(t, 2*time.Millisecond, time.Since(began))
		time.Sleep(time.Second)
		assert.EqualValues(t, 1, f.requests.Load())
	})
}

func TestHedgeBorrowsFromABucketThatIsHalfFullAndPaysForIt(t *testing.T) {
	bubble(t, func(t *testing.T) {
		f := newFleet(1, Settings{Rate: 0.001, Burst: 10})
		require.NoError(t, f.limiters[0].Take(t.Context(), "", 1, time.Minute))
		began, hedges := time.Now(), 0
		for f.limiters[0].Take(t.Context(), "", 1, 0) == nil {
			hedges++
		}
		assert.Zero(t, time.Since(began))
		assert.Equal(t, 4, hedges)
		time.Sleep(time.Second)
		f.mu.Lock()
		defer f.mu.Unlock()
		assert.Equal(t, 5.0, f.taken)
	})
}

func TestIdleAccountsAreForgotten(t *testing.T) {
	bubble(t, func(t *testing.T) {
		l := newFleet(1, Settings{Rate: 1, Burst: 1000}).limiters[0]
		for i := range 300 {
			require.NoError(t, l.Take(t.Context(), string(rune('a'+i)), 1, time.Minute))
			time.Sleep(10 * time.Second)
		}
		assert.LessOrEqual(t, l.accounts.Len(), 7)
	})
}

func TestRequestsThatAHungStoreAppliesLateLeaveNoDebt(t *testing.T) {
	for _, processes := range []int{1, 4} {
		for _, burst := range []int{10, 100} {
			bubble(t, func(t *testing.T) {
				f, load := newFleet(processes, Settings{Rate: 100, Burst: burst}), slices.Repeat([]float64{400}, processes)
				f.load(2*time.Second, 1, load...)
				wakes := time.Now().Add(4 * time.Second)
				f.setNetwork(func() error { time.Sleep(max(time.Until(wakes), time.Millisecond)); return nil })
				f.load(4*time.Second, 1, load...)
				f.tally()
				for second := range 3 {
					f.load(time.Second, 1, load...)
					total, _, _ := f.tally()
					assert.GreaterOrEqual(t, total, 90, "%d processes, burst %d, second %d", processes, burst, second)
					assert.LessOrEqual(t, total, 100+burst)
				}
			})
		}
	}
}

func TestBucketThatTheStoreLosesGrantsNoNewBurst(t *testing.T) {
	for _, processes := range []int{1, 5} {
		for _, chance := range []float64{1, 0.5, 0.1, 0.02} {
			bubble(t, func(t *testing.T) {
				f, random := newFleet(processes, Settings{Rate: 10, Burst: 20}), rand.New(rand.NewPCG(1, 2))
				f.forgets = func() bool { return random.Float64() < chance }
				f.load(20*time.Second, 1, uneven(processes, 200)...)
				total, _, _ := f.tally()
				assert.InEpsilon(t, 220, total, 0.15, "%d processes, lost before %v of the requests: %d", processes, chance, total)

				time.Sleep(KeepFull + 3*time.Second)
				assert.Zero(t, f.limiters[0].account("", 0).missingIfLost(f.limiters[0].shared, processes, f.limiters[0].clock.Now()),
					"a bucket that has expired was full")
			})
		}
	}
}
