package resilientgrpc_test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/timeout"
)

// once marks no method as safe to repeat.
var once = resilientgrpc.Options{Name: "svc"}

// everyWay runs test for reads, for writes that may be repeated, and for those that may not.
func everyWay(t *testing.T, test func(*testing.T, resilientgrpc.Options)) {
	t.Run("read", func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, reads) }) })
	bothWays(t, test)
}

// taking is a service that answers after the request's ResponseSize in milliseconds.
func taking() *service {
	return &service{stream: echo, unary: func(ctx context.Context, req *request, _ int64) (*reply, error) {
		select {
		case <-clock.After(time.Duration(req.GetResponseSize()) * time.Millisecond):
			return &reply{}, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}}
}

func lasting(d time.Duration) *request { return &request{ResponseSize: int32(d.Milliseconds())} }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func (g *guarded) warmUp(t *testing.T) {
	for range 100 {
		command.Must(g.UnaryCall(t.Context(), lasting(10*time.Millisecond)))
	}
}

// work has n workers call until span has passed, and returns how many calls they
// made and how many succeeded.
func work(n int, span time.Duration, call func() error) (calls, succeeded float64) {
	var made, good atomic.Int64
	var workers sync.WaitGroup
	end := time.Now().Add(span)
	for range n {
		workers.Go(func() {
			for time.Now().Before(end) && made.Add(1) < 20000 {
				if call() == nil {
					good.Add(1)
				}
			}
		})
	}
	workers.Wait()
	return float64(made.Load()), float64(good.Load())
}

func TestCallersDeadlineIsTheLimitWhateverTheHistory(t *testing.T) {
	everyWay(t, func(t *testing.T, o resilientgrpc.Options) {
		c := taking().inMemory(t).protected(t, o)
		c.warmUp(t)
		_, err := c.UnaryCall(within(t, 2*time.Minute), lasting(100*time.Second))
		require.NoError(t, err)
	})
}

func TestHangWithNoDeadlineEnds(t *testing.T) {
	everyWay(t, func(t *testing.T, o resilientgrpc.Options) {
		c := taking().inMemory(t).protected(t, o)
		c.warmUp(t)
		began := time.Now()
		_, err := c.UnaryCall(t.Context(), lasting(24*time.Hour))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		if len(o.ReadOnly) > 0 {
			assert.InDelta(t, 90, time.Since(began).Seconds(), 1, "three attempts")
		} else {
			assert.InDelta(t, 30, time.Since(began).Minutes(), 0.5, "a write's last attempt is never cut early")
		}
	})
}

func TestCallCanHaveALimitOfItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := taking().inMemory(t).protected(t, once)
		began := time.Now()
		_, err := c.UnaryCall(timeout.WithLimit(t.Context(), time.Second), lasting(time.Minute))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestMethodsThatShareACommandHaveTheirOwnHistory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, c := taking().inMemory(t), &guarded{reg: command.NewRegistry()}
		c.ClientInterceptors = command.Must(resilientgrpc.NewClientInterceptors(c.reg, resilientgrpc.Options{ReadOnly: reads.ReadOnly}))
		n.connect(t, c, "passthrough:///"+strings.Repeat("long", 100), c.DialOptions()...)
		c.warmUp(t)
		_, err := c.CacheableUnaryCall(t.Context(), lasting(5*time.Minute))
		require.NoError(t, err)
		assert.Equal(t, []string{"grpc/other"}, c.reg.Names())
	})
}

func TestWaitForReadyOutlastsAnOutage(t *testing.T) {
	everyWay(t, func(t *testing.T, o resilientgrpc.Options) {
		n := taking().inMemory(t)
		c := n.protected(t, o)
		c.warmUp(t)
		n.breakDown(c.conn)
		n.down.Store(true)
		time.AfterFunc(5*time.Minute, func() { n.down.Store(false) })

		var waiting sync.WaitGroup
		wait := func() {
			waiting.Go(func() {
				_, err := c.UnaryCall(t.Context(), &request{}, grpc.WaitForReady(true))
				assert.NoError(t, err)
			})
			waiting.Go(func() {
				stream, err := c.FullDuplexCall(t.Context(), grpc.WaitForReady(true))
				if assert.NoError(t, err) && assert.NoError(t, stream.Send(say("a"))) {
					_, err = stream.Recv()
					assert.NoError(t, err)
				}
			})
		}
		wait()
		for range 100 {
			_, err := c.UnaryCall(t.Context(), &request{})
			require.Error(t, err)
			time.Sleep(100 * time.Millisecond)
		}
		require.NotEqual(t, circuit.Closed, c.stats(unaryMethod).Circuit)
		for range 20 {
			wait()
		}
		_, err := c.UnaryCall(within(t, time.Second), &request{}, grpc.WaitForReady(true))
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		_, err = c.UnaryCall(timeout.WithLimit(t.Context(), time.Second), &request{}, grpc.WaitForReady(true))
		assert.Error(t, err, "a limit that was chosen still holds")
		waiting.Wait()
	})
}

func TestReadsThatHangNowAndThenAreRaced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const span = 20 * time.Second
		var mu sync.Mutex
		random := rand.New(rand.NewPCG(1, 2))
		c := (&service{unary: func(ctx context.Context, _ *request, n int64) (*reply, error) {
			mu.Lock()
			hangs := n > 100 && random.IntN(10) == 0
			mu.Unlock()
			if hangs {
				return nil, hang(ctx)
			}
			time.Sleep(10 * time.Millisecond)
			return &reply{}, nil
		}}).inMemory(t).protected(t, reads)
		c.warmUp(t)
		calls, succeeded := work(8, span, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			defer cancel()
			req := &request{}
			_, err := c.UnaryCall(ctx, req)
			req.ResponseSize++ // as for the next page, which the race detector watches
			return err
		})
		t.Logf("%.0f calls a second, of which %.2f%% succeed", calls/span.Seconds(), 100*succeeded/calls)
		assert.GreaterOrEqual(t, succeeded/span.Seconds(), 210.0)
		assert.GreaterOrEqual(t, succeeded/calls, 0.995)
	})
}

func TestOnlyReadsAreRacedUnasked(t *testing.T) {
	everyWay(t, func(t *testing.T, o resilientgrpc.Options) {
		s := taking()
		c := s.inMemory(t).protected(t, o)
		c.warmUp(t)
		s.hits.Store(0)
		command.Must(c.UnaryCall(t.Context(), lasting(2*time.Second)))
		assert.Equal(t, len(o.ReadOnly) > 0, s.hits.Load() > 1)
	})
}

func TestRaceEndsOnlyWhenItsLosersHaveLetGoOfTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reading atomic.Int64
		c := (&service{unary: func(ctx context.Context, _ *request, n int64) (*reply, error) {
			if n == 1 {
				return nil, hang(ctx)
			}
			return &reply{}, nil
		}}).inMemory(t).behind(t, reads, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				reading.Add(1)
				defer reading.Add(-1)
				defer time.Sleep(time.Millisecond) // as to log the request
				return next(ctx, method, req, reply, cc, opts...)
			}))
		c.conn.Connect()
		synctest.Wait()
		command.Must(c.UnaryCall(t.Context(), &request{}))
		assert.Zero(t, reading.Load())
	})
}

func TestLoneReadLeavesASilentConnectionByItsOwnRace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := taking().inMemory(t)
		c := n.protected(t, reads)
		c.warmUp(t)
		n.dialed("server")[0].silent.Store(true)
		_, err := c.UnaryCall(within(t, 30*time.Second), &request{})
		require.NoError(t, err)
	})
}

type token string

func (token) RequireTransportSecurity() bool { return false }

func (k token) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": string(k)}, nil
}

func TestPaceIsLearnedForEachCredential(t *testing.T) {
	const rate, span = 20, 30 * time.Second
	for name, callAs := range map[string]func(*testing.T, *guarded, string) error{
		"metadata": func(t *testing.T, c *guarded, key string) error {
			_, err := c.UnaryCall(metadata.AppendToOutgoingContext(t.Context(), "authorization", key), &request{})
			return err
		},
		"option": func(t *testing.T, c *guarded, key string) error {
			_, err := c.UnaryCall(t.Context(), &request{}, grpc.PerRPCCredentials(token(key)))
			return err
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var mu sync.Mutex
			var full time.Time // when the bucket, which holds a second's tokens, is full again
			c := answering(func(ctx context.Context, _ int64) error {
				defer time.Sleep(50 * time.Millisecond)
				mu.Lock()
				defer mu.Unlock()
				switch owed := max(time.Until(full), 0) + time.Second/rate; {
				case metadata.ValueFromIncomingContext(ctx, "authorization")[0] == "other":
				case owed > time.Second:
					return status.Error(codes.ResourceExhausted, "slow down")
				default:
					full = time.Now().Add(owed)
				}
				return nil
			}).inMemory(t).protected(t, once)
			others := make(chan float64)
			go func() {
				_, succeeded := work(2, span, func() error { return callAs(t, c, "other") })
				others <- succeeded
			}()
			sent, accepted := work(20, span, func() error { return callAs(t, c, "busy") })
			t.Logf("%s: %.0f sent, %.0f accepted", name, sent, accepted)
			assert.GreaterOrEqual(t, accepted, 0.9*rate*span.Seconds(), name)
			assert.LessOrEqual(t, sent, 1.3*accepted, name)
			assert.InDelta(t, 1200, <-others, 2, name)
		})
	}
}
