package sdktest

import (
	"math/rand/v2"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const (
	usual    = 10 * time.Millisecond // what a healthy call takes
	deadline = 5 * time.Second
)

// harmless asserts that ours succeeds for 99% of the share that the bare client does.
func harmless(t *testing.T, bare, ours *trial) {
	t.Helper()
	assert.GreaterOrEqual(t, ours.share(), 0.99*bare.share(), "the share of calls that succeed")
}

// noExtraLoad asserts that ours sends at most 2% more requests than it makes calls.
func noExtraLoad(t *testing.T, ours *trial) {
	t.Helper()
	assert.LessOrEqual(t, float64(ours.requests()), 1.02*float64(ours.calls.Load()), "requests")
}

// during has the requests from one time to another dealt with by trouble, and notes their number.
func (r *trial) during(from, to time.Duration, trouble http.HandlerFunc) {
	r.behave = func(w http.ResponseWriter, req *http.Request) {
		if now := r.now(); now < from || now >= to {
			after(usual, r.answer)(w, req)
			return
		}
		r.noted.Add(1)
		trouble(w, req)
	}
}

func TestSlowAnswers(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		for _, deadline := range []time.Duration{2 * time.Minute, 0} {
			bare, ours := compare(t, v, func(r *trial) {
				r.behave = after(20*time.Second, r.answer)
				r.workers(8, 500*time.Second, deadline)
			})
			assert.Equal(t, bare.calls.Load(), ours.succeeded.Load())
			noExtraLoad(t, ours)
		}
	})
}

func TestAnswersThatBecomeSlow(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		bare, ours := compare(t, v, func(r *trial) {
			var n atomic.Int64
			r.during(5*time.Second, time.Hour, func(w http.ResponseWriter, req *http.Request) {
				after(2*time.Second+time.Duration(n.Add(1)*7919%18000)*time.Millisecond, r.answer)(w, req)
			})
			r.arrivals(20, 30*time.Second, 2*time.Minute)
		})
		harmless(t, bare, ours)
		noExtraLoad(t, ours)
	})
}

func TestPause(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		bare, ours := compare(t, v, func(r *trial) {
			r.during(3*time.Second, 6*time.Second, func(w http.ResponseWriter, req *http.Request) {
				after(6*time.Second+usual-r.now(), r.answer)(w, req)
			})
			r.arrivals(50, 8*time.Second, deadline)
		})
		harmless(t, bare, ours)
		noExtraLoad(t, ours)
	})
}

// The provider accepts 20 requests a second, and names no wait for the rest.
func TestThrottling(t *testing.T) {
	const rate, span = 20, 30 * time.Second
	eachVariant(t, func(t *testing.T, v variant) {
		_, ours := compare(t, v, func(r *trial) {
			var mu sync.Mutex
			var full time.Duration // when the bucket, which holds a second's tokens, is full again
			r.behave = func(w http.ResponseWriter, req *http.Request) {
				next := r.throttle
				mu.Lock()
				if then := max(full, r.now()) + time.Second/rate; then <= r.now()+time.Second {
					full, next = then, r.answer
					if r.now() < span {
						r.noted.Add(1)
					}
				}
				mu.Unlock()
				after(200*time.Millisecond, next)(w, req)
			}
			r.workers(20, span, time.Minute)
		})
		assert.GreaterOrEqual(t, float64(ours.noted.Load()), 0.9*rate*span.Seconds(), "requests accepted")
		assert.LessOrEqual(t, float64(ours.requests()), 1.3*float64(ours.succeeded.Load()), "requests sent")
	})
}

func TestOutage(t *testing.T) {
	const rate, from = 50, 2 * time.Second
	var trials, refusing atomic.Int64
	t.Cleanup(func() {
		mean := time.Duration(refusing.Load() / max(trials.Load(), 1))
		t.Logf("calls fail for %v after the end, on average", mean)
		assert.LessOrEqual(t, mean, 700*time.Millisecond)
	})
	eachVariant(t, func(t *testing.T, v variant) {
		to := from + 20*time.Second + time.Duration(trials.Add(1))*67*time.Millisecond // each at another phase
		bare, ours := compare(t, v, func(r *trial) {
			r.during(from, to, after(time.Millisecond, r.fail))
			r.arrivals(rate, to+3*time.Second, deadline)
		})
		perSecond := float64(bare.noted.Load()) / (to - from).Seconds() // the SDK's retries are calls to the client too
		assert.LessOrEqual(t, float64(ours.noted.Load()), perSecond+200, "requests sent into the outage")
		refusing.Add(max(ours.lastFailure.Load()-int64(to), 0))
	})
}

func TestOutageDoesNotSpeedUpALoop(t *testing.T) {
	const from = time.Second
	var trials, bareLost, oursLost atomic.Int64
	t.Cleanup(func() {
		assert.LessOrEqual(t, float64(oursLost.Load()), 1.1*float64(bareLost.Load()), "items lost by SDKs that wait at random")
	})
	eachVariant(t, func(t *testing.T, v variant) {
		to := from + 10*time.Second + time.Duration(trials.Add(1))*37*time.Millisecond // each at another phase
		bare, ours := compare(t, v, func(r *trial) {
			r.behave = func(w http.ResponseWriter, req *http.Request) {
				next := r.answer
				if now := r.now(); now >= from && now < to {
					next = r.fail
				}
				after(10*usual, next)(w, req)
			}
			r.workers(8, to+2*time.Second, deadline)
		})
		if v.withRetries && (v.sdk == openaiSDK || v.sdk == anthropicSDK) {
			// A worker loses only six items, so the SDK's own jitter can add a sixth to one trial.
			bareLost.Add(bare.lost())
			oursLost.Add(ours.lost())
			return
		}
		assert.LessOrEqual(t, float64(ours.lost()), 1.1*float64(bare.lost()), "items lost")
	})
}

// 100 workers share a provider that serves 5 calls at a time, so each call takes 2 s.
func TestBatch(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		bare, ours := compare(t, v, func(r *trial) {
			slots := make(chan struct{}, 5)
			r.behave = func(w http.ResponseWriter, req *http.Request) {
				slots <- struct{}{}
				time.Sleep(10 * usual)
				<-slots
				r.answer(w, req)
			}
			r.workers(100, 6*time.Second, deadline)
		})
		harmless(t, bare, ours)
		noExtraLoad(t, ours)
	})
}

func TestRestart(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		bare, ours := compare(t, v, func(r *trial) {
			r.behave = after(5*usual, r.answer)
			time.AfterFunc(2020*time.Millisecond, func() {
				r.host.refusing.Store(true)
				r.host.disconnect()
				time.Sleep(100 * time.Millisecond)
				r.host.refusing.Store(false)
			})
			r.workers(8, 8*time.Second, deadline)
		})
		harmless(t, bare, ours)
	})
}

func TestAllCallsHang(t *testing.T) {
	const rate, from, to = 50, 2 * time.Second, 14 * time.Second
	eachVariant(t, func(t *testing.T, v variant) {
		_, ours := compare(t, v, func(r *trial) {
			r.during(from, to, hang)
			r.arrivals(rate, to, deadline)
		})
		assert.LessOrEqual(t, ours.noted.Load(), int64(2*rate+100), "requests sent into the hang")
	})
}

func TestOneAttemptInTenHangs(t *testing.T) {
	const from, span = 500 * time.Millisecond, 10 * time.Second
	eachVariant(t, func(t *testing.T, v variant) {
		var healthy int64
		bare, ours := compare(t, v, func(r *trial) {
			var mu sync.Mutex
			random := rand.New(rand.NewPCG(1, 2))
			r.during(from, time.Hour, func(w http.ResponseWriter, req *http.Request) {
				next := after(usual, r.answer)
				mu.Lock()
				if random.IntN(10) == 0 {
					next = hang
				}
				mu.Unlock()
				next(w, req)
			})
			r.workers(8, from, deadline)
			healthy = r.calls.Swap(0)
			r.succeeded.Add(-healthy)
			r.workers(8, from+span, deadline)
		})
		if v.write || v.unraced {
			assert.GreaterOrEqual(t, float64(ours.succeeded.Load()), 0.99*float64(bare.succeeded.Load()))
			return
		}
		assert.GreaterOrEqual(t, float64(ours.succeeded.Load())/span.Seconds(), 210.0, "successes a second")
		assert.GreaterOrEqual(t, ours.share(), 0.995)
	})
}

// The provider carries each request out, and then its answer is lost.
func TestLostAnswers(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		bare, ours := compare(t, v, func(r *trial) {
			abort := func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
			r.behave = inTurn(r.answer, abort, r.answer, r.fail, r.answer, hang, r.answer)
			for range 10 {
				r.once(time.Minute)
			}
		})
		harmless(t, bare, ours)
	})
}
