package resilientgrpc_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/integration/resilientgrpc"
)

// capacity is how many calls a second a [busy] server can finish.
const capacity = 100

// busy returns a bare client of a guarded server with 10 workers, which queues
// without bound and finishes work whose caller has gone.
func busy(t *testing.T) *guarded {
	workers := make(chan struct{}, 10)
	g, _ := guard(t, resilientgrpc.ServerOptions{})
	n := (&service{unary: func(context.Context, *request, int64) (*reply, error) {
		workers <- struct{}{}
		defer func() { <-workers }()
		time.Sleep(time.Second * time.Duration(cap(workers)) / capacity)
		return &reply{}, nil
	}}).inMemory(t, g.ServerOptions()...)
	c := new(guarded)
	n.connect(t, c, "passthrough:///server")
	t.Cleanup(func() { time.Sleep(time.Hour) }) // the queue drains
	return c
}

func TestServerShedsNothingFromCallersWhoCanWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := busy(t)
		go func() { // one impatient caller proves nothing
			time.Sleep(5 * time.Second)
			ctx, leave := context.WithCancel(t.Context())
			time.AfterFunc(100*time.Millisecond, leave)
			_, _ = c.UnaryCall(ctx, &request{})
		}()
		calls, succeeded := work(1000, 30*time.Second, func() error { // each waits for 10 s, with no deadline
			_, err := c.UnaryCall(t.Context(), &request{})
			return err
		})
		assert.InDelta(t, calls, succeeded, 0)
	})
}

func TestServerShedsAtOnceWhenCallersRunOutOfTime(t *testing.T) {
	const patience, settled, span = 2 * time.Second, 10 * time.Second, 10 * time.Second
	for name, limit := range map[string]func(context.Context) (context.Context, context.CancelFunc){
		"deadline": func(ctx context.Context) (context.Context, context.CancelFunc) {
			return context.WithTimeout(ctx, patience)
		},
		"hang-up": func(ctx context.Context) (context.Context, context.CancelFunc) {
			ctx, cancel := context.WithCancel(ctx)
			time.AfterFunc(patience, cancel)
			return ctx, cancel
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			c, began := busy(t), time.Now()
			var succeeded, shed, shedFor atomic.Int64
			var calls sync.WaitGroup
			for ; time.Since(began) < settled+span; time.Sleep(time.Second / (3 * capacity)) {
				calls.Go(func() {
					ctx, cancel := limit(t.Context())
					defer cancel()
					at := time.Now()
					_, err := c.UnaryCall(ctx, &request{})
					switch {
					case at.Sub(began) < settled:
					case err == nil:
						succeeded.Add(1)
					case status.Code(err) == codes.Unavailable:
						shed.Add(1)
						shedFor.Add(int64(time.Since(at)))
					}
				})
			}
			calls.Wait()
			mean := time.Duration(shedFor.Load() / max(shed.Load(), 1))
			t.Logf("%s: %d succeeded, %d shed in %v on average", name, succeeded.Load(), shed.Load(), mean)
			assert.GreaterOrEqual(t, float64(succeeded.Load()), 0.95*capacity*span.Seconds(), name)
			assert.Less(t, mean, 50*time.Millisecond, name)
		})
	}
}
