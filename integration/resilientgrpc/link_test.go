package resilientgrpc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
)

func TestCallOutlastsTheReconnectBackoff(t *testing.T) {
	for _, o := range []resilientgrpc.Options{safe, {Name: "svc"}} { // what was never sent is safe to send
		synctest.Test(t, func(t *testing.T) {
			s := &service{unary: succeed, stream: echo}
			n := s.inMemory(t)
			for _, call := range []func(*guarded) error{
				func(c *guarded) error { _, err := c.UnaryCall(t.Context(), &request{}); return err },
				func(c *guarded) error { _, err := converse(t.Context(), c, "a"); return err },
			} {
				n.down.Store(true)
				time.AfterFunc(20*time.Millisecond, func() { n.down.Store(false) })
				began := time.Now()
				require.NoError(t, call(n.protected(t, o)))
				assert.Equal(t, time.Second, time.Since(began))
				assert.EqualValues(t, 1, s.hits.Swap(0))
			}
		})
	}
}

func TestBriefRestartUnderLoadLosesNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := (&service{unary: succeed}).inMemory(t)
		c := n.protected(t, safe)
		results := make(chan error, 300)
		for i := range cap(results) {
			if i == 50 {
				n.down.Store(true)
				n.dialed("server")[0].Close()
				time.AfterFunc(20*time.Millisecond, func() { n.down.Store(false) })
			}
			go func() { _, err := c.UnaryCall(t.Context(), &request{}); results <- err }()
			time.Sleep(10 * time.Millisecond)
		}
		for range cap(results) {
			require.NoError(t, <-results)
		}
	})
}

func TestOnlyTheStartOfAnOutageIsWaitedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := new(service).inMemory(t)
		n.down.Store(true)
		c := n.protected(t, safe)
		for _, most := range []time.Duration{2 * time.Second, 500 * time.Millisecond} {
			began := time.Now()
			_, err := c.UnaryCall(t.Context(), &request{})
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.Less(t, time.Since(began), most)
		}
	})
}

// recovery calls once in each interval, and returns how long it took until a call succeeded.
func recovery(ctx context.Context, c *guarded, interval time.Duration) time.Duration {
	ctx, succeeded := context.WithTimeout(ctx, 10*time.Minute)
	defer succeeded()
	began := time.Now()
	for {
		go func() {
			if _, err := c.UnaryCall(ctx, &request{}); err == nil {
				succeeded()
			}
		}()
		select {
		case <-ctx.Done():
			return time.Since(began)
		case <-time.After(interval):
		}
	}
}

func TestSilentConnectionIsReplaced(t *testing.T) {
	for _, o := range []resilientgrpc.Options{safe, {Name: "svc"}} {
		for _, limit := range []string{"5s", "200ms"} {
			for _, interval := range []time.Duration{20 * time.Millisecond, time.Second, 10 * time.Second} {
				synctest.Test(t, func(t *testing.T) {
					n := (&service{unary: succeed}).inMemory(t)
					c := n.protected(t, o, "timeout.limit="+limit)
					require.Zero(t, recovery(t.Context(), c, interval))
					n.dialed("server")[0].silent.Store(true)
					took := recovery(t.Context(), c, interval)
					assert.Less(t, took, 30*time.Second)
					assert.Len(t, n.dialed("server"), 2)
				})
			}
		}
	}
}

func TestOnlyTheSilentServerOfSeveralIsDialedAnew(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := (&service{unary: succeed}).inMemory(t)
		members := manual.NewBuilderWithScheme("members")
		state := resolver.State{Addresses: []resolver.Address{{Addr: "a"}, {Addr: "b"}}}
		members.InitialState(state)
		c := intercept(t, safe, "timeout.limit=1s")
		n.connect(t, c, "members:///all",
			append(c.DialOptions(members), grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`))...)
		c.conn.Connect()
		synctest.Wait()
		n.dialed("b")[0].silent.Store(true)
		for range 100 {
			_, err := c.UnaryCall(t.Context(), &request{})
			require.NoError(t, err)
		}
		members.UpdateState(state)
		synctest.Wait()
		assert.Len(t, n.dialed("a"), 1)
		assert.Len(t, n.dialed("b"), 2, "and the resolver's next update does not undo it")
	})
}

func TestSlowMethodCostsOtherCallsNothing(t *testing.T) {
	for answers, connections := range map[bool]int{true: 1, false: 2} {
		synctest.Test(t, func(t *testing.T) {
			n := (&service{stream: echo, unary: func(ctx context.Context, req *request, _ int64) (*reply, error) {
				if req.GetFillUsername() {
					return nil, hang(ctx)
				}
				return nil, status.Error(codes.NotFound, "none")
			}}).inMemory(t)
			c := n.protected(t, resilientgrpc.Options{Name: "svc"}, "timeout.limit=5s")
			quiet, err := c.FullDuplexCall(t.Context())
			require.NoError(t, err)
			for range 3 {
				_, _ = c.UnaryCall(t.Context(), &request{FillUsername: true})
				if answers {
					_, _ = c.UnaryCall(t.Context(), &request{})
				}
			}
			assert.Len(t, n.dialed("server"), connections)
			require.NoError(t, quiet.Send(say("still there")))
			_, err = quiet.Recv()
			require.NoError(t, err, "the old connection lives on for its streams")
		})
	}
}

func TestSilentConnectionIsReplacedUnderTheDefaultResolver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const address = "127.0.0.1:1" // needs no lookup, and is dialed in memory
		n, c := (&service{unary: succeed}).inMemory(t), intercept(t, safe, "timeout.limit=5s")
		n.connect(t, c, address, c.DialOptions()...)
		require.Zero(t, recovery(t.Context(), c, time.Second))
		n.dialed(address)[0].silent.Store(true)
		assert.Less(t, recovery(t.Context(), c, time.Second), 30*time.Second)
	})
}

type namedResolver struct{ *manual.Resolver }

func (namedResolver) OverrideAuthority(resolver.Target) string { return "users.test" }

func TestGivenResolverKeepsItsAuthority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := (&service{unary: func(ctx context.Context, _ *request, _ int64) (*reply, error) {
			return &reply{Hostname: metadata.ValueFromIncomingContext(ctx, ":authority")[0]}, nil
		}}).inMemory(t)
		members := namedResolver{manual.NewBuilderWithScheme("members")}
		members.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: "a"}}})
		c := intercept(t, safe)
		n.connect(t, c, "members:///all", c.DialOptions(members)...)
		assert.Equal(t, "users.test", command.Must(c.UnaryCall(t.Context(), &request{})).GetHostname())
	})
}

func TestSilentConnectionIsReplacedThoughNothingTimesOut(t *testing.T) {
	for _, o := range []resilientgrpc.Options{reads, safe, {Name: "svc"}} {
		for _, interval := range []time.Duration{20 * time.Millisecond, time.Second, 10 * time.Second} {
			synctest.Test(t, func(t *testing.T) {
				n := (&service{unary: succeed}).inMemory(t)
				c := n.protected(t, o)
				require.Zero(t, recovery(t.Context(), c, interval))
				n.dialed("server")[0].silent.Store(true)
				assert.LessOrEqual(t, recovery(t.Context(), c, interval), 11*time.Second)
				assert.Len(t, n.dialed("server"), 2)
			})
		}
	}
}

func TestSilentServerOfSeveralIsFoundThoughNothingTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := (&service{unary: succeed}).inMemory(t)
		members := manual.NewBuilderWithScheme("members")
		members.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: "a"}, {Addr: "b"}}})
		c := intercept(t, resilientgrpc.Options{Name: "svc"}, "timeout.limit=1h")
		n.connect(t, c, "members:///all",
			append(c.DialOptions(members), grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`))...)
		c.conn.Connect()
		synctest.Wait()
		n.dialed("b")[0].silent.Store(true)
		for range 60 {
			go func() { _, _ = c.UnaryCall(t.Context(), &request{}) }()
			time.Sleep(time.Second)
		}
		assert.Len(t, n.dialed("a"), 1)
		assert.Len(t, n.dialed("b"), 2)
		assert.GreaterOrEqual(t, c.stats(unaryMethod).Succeeded, uint64(54))
	})
}

func TestSlowCallsOneAfterAnotherKeepTheirConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := answering(func(context.Context, int64) error { time.Sleep(time.Minute); return nil }).inMemory(t)
		c := n.protected(t, resilientgrpc.Options{Name: "svc"}, "timeout.limit=1h")
		for range 5 {
			command.Must(c.UnaryCall(t.Context(), &request{}))
		}
		assert.Len(t, n.dialed("server"), 1)
	})
}

func TestServerThatHasMovedIsFoundByAskingTheResolver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := (&service{unary: succeed}).inMemory(t)
		members := manual.NewBuilderWithScheme("members")
		members.InitialState(resolver.State{Addresses: []resolver.Address{{Addr: "old"}}})
		members.ResolveNowCallback = func(resolver.ResolveNowOptions) {
			go members.UpdateState(resolver.State{Addresses: []resolver.Address{{Addr: "new"}}})
		}
		c := intercept(t, safe, "timeout.limit=5s")
		n.connect(t, c, "members:///all", c.DialOptions(members)...)
		require.Zero(t, recovery(t.Context(), c, time.Second))
		n.vanish("old")
		assert.LessOrEqual(t, recovery(t.Context(), c, time.Second), 11*time.Second)
	})
}
