package attempt

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type testKey struct{}

// view is all that can be seen of a context.
type view struct {
	Deadline   time.Time
	Closed     bool
	Err, Cause error
	Value      any
}

func look(ctx context.Context) view {
	v := view{Err: ctx.Err(), Cause: context.Cause(ctx), Value: ctx.Value(testKey{})}
	v.Deadline, _ = ctx.Deadline()
	select {
	case <-ctx.Done():
		v.Closed = true
	default:
	}
	return v
}

func newRunner() *Runner[func(*Context)] {
	r := &Runner[func(*Context)]{Work: func(fn *func(*Context), c *Context) { (*fn)(c) }, Late: func(*func(*Context)) {}}
	r.Clock = clock.New()
	return r
}

// begin starts an attempt whose function returns when finish is called.
func begin(parent context.Context, r *Runner[func(*Context)], limit time.Duration, inline bool) (ctx *Context, finish func()) {
	now := r.Clock.Now()
	if inline {
		ctx = r.Inline(parent, Limits{Now: now, Deadline: now + limit})
		return ctx, sync.OnceFunc(func() { ctx.Finish(r.Clock.Now()) })
	}
	started, release := make(chan *Context), make(chan struct{})
	job := func(c *Context) {
		started <- c
		<-release
	}
	go r.Do(parent, &job, Limits{Now: now, Deadline: now + limit})
	return <-started, sync.OnceFunc(func() { close(release) })
}

func TestContextActsLikeWithDeadline(t *testing.T) {
	errWhy := errors.New("why")
	seeded.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			r := newRunner()
			for range 12 { // later attempts reuse frames and alarms
				r.doesMore.Store(rapid.Bool().Draw(t, "has done more than wait"))
				r.needsReal.Store(rapid.Bool().Draw(t, "has needed a real context"))
				compareWithOracle(t, r, errWhy)
			}
		})
	})
}

func compareWithOracle(t *rapid.T, r *Runner[func(*Context)], errWhy error) {
	const unit = 400 * time.Millisecond
	parent, cancelParent := context.WithCancelCause(context.WithValue(context.Background(), testKey{}, "value"))
	defer cancelParent(nil)
	if n := rapid.IntRange(0, 6).Draw(t, "parent's deadline"); n > 3 {
		var cancel context.CancelFunc
		parent, cancel = context.WithTimeout(parent, time.Duration(n-3)*2*unit+1)
		defer cancel()
	}
	limit, inline := time.Duration(rapid.IntRange(1, 6).Draw(t, "limit"))*unit, rapid.Bool().Draw(t, "inline")
	oracle, cancelOracle := context.WithTimeout(parent, limit)
	defer cancelOracle()
	ours, finish := begin(parent, r, limit, inline)
	defer synctest.Wait()
	defer finish()

	pairs := [][2]context.Context{{oracle, ours}}
	for range rapid.IntRange(1, 8).Draw(t, "steps") {
		switch rapid.SampledFrom([]string{"look", "err", "derive", "sleep", "sleep", "cancel", "finish"}).Draw(t, "step") {
		case "look":
			for _, p := range pairs {
				require.Equal(t, look(p[0]), look(p[1]))
			}
		case "err":
			require.Equal(t, oracle.Err(), ours.Err())
		case "derive":
			var children [2]context.Context
			for i, ctx := range pairs[len(pairs)-1] {
				child, cancel := context.WithCancel(context.WithValue(ctx, testKey{}, len(pairs)))
				defer cancel()
				children[i] = child
			}
			pairs = append(pairs, children)
		case "sleep":
			time.Sleep(unit)
		case "cancel":
			cancelParent(errWhy)
		case "finish":
			cancelOracle()
			finish()
		}
		synctest.Wait()
		if inline && oracle.Err() != nil {
			// An inline attempt that nobody looked at cannot tell which of two ends came first.
			require.Equal(t, look(oracle), look(ours))
		}
	}
	for _, p := range pairs {
		require.Equal(t, look(p[0]), look(p[1]))
	}
}

func TestChildrenNeedNoGoroutineAfterTheFirstAttempt(t *testing.T) {
	for _, inline := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			r := newRunner()
			for n := range 2 * lazyEvery {
				ctx, finish := begin(t.Context(), r, time.Second, inline)
				before := runtime.NumGoroutine()
				var cancels [20]context.CancelFunc
				for i := range cancels {
					_, cancels[i] = context.WithCancel(context.WithValue(ctx, testKey{}, 1))
				}
				require.True(t, n == 0 || runtime.NumGoroutine()-before < len(cancels)/2)
				for _, cancel := range cancels {
					cancel()
				}
				finish()
				synctest.Wait()
			}
		})
	}
}

func TestEachJobGoesToItsCallerOrToLateExactlyOnce(t *testing.T) {
	type job struct {
		spin time.Duration
		done bool
	}
	var late, returned atomic.Int64
	r := &Runner[job]{Late: func(*job) { late.Add(1) }, Work: func(j *job, ctx *Context) {
		for began := time.Now(); time.Since(began) < j.spin && len(ctx.Done()) == 0; {
			runtime.Gosched()
		}
		j.done = true
	}}
	r.Clock = clock.New()
	const callers, jobs = 4, 3000
	var all sync.WaitGroup
	for range callers {
		all.Go(func() {
			for i := range jobs {
				j, now := job{spin: time.Duration(i%40) * time.Microsecond}, r.Clock.Now()
				ctx, _, back := r.Do(t.Context(), &j, Limits{Now: now, Deadline: now + 20*time.Microsecond})
				if back {
					returned.Add(1)
				}
				assert.Equal(t, back, j.done)
				assert.Error(t, ctx.Err())
			}
		})
	}
	all.Wait()
	goleak.VerifyNone(t)
	assert.EqualValues(t, callers*jobs, late.Load()+returned.Load())
}
