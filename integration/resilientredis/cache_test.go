package resilientredis_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/redistest"
	"github.com/resilient/resilient/internal/testutil/tcpproxy"
)

// replica is one process with a cached command, whose input is what Run does.
type replica struct {
	*command.Command[func() int, int]
	reg   *command.Registry
	fleet *resilientredis.Fleet
	store *resilientredis.CacheStore[int]
}

const replicaKey = "price//k"

func newReplica(t *testing.T, url, name string, localEntries int) replica {
	r := replica{reg: command.NewRegistry(), fleet: connect(t, url)}
	r.store = command.Must(resilientredis.NewCacheStore(r.fleet, name, resilientredis.CacheOptions[int]{LocalEntries: localEntries}))
	r.Command = command.Must(command.New(r.reg, command.Spec[func() int, int]{
		Name: "price", CacheStore: r.store,
		Run:      func(_ context.Context, run func() int) (int, error) { return run(), nil },
		CacheKey: func(context.Context, func() int) string { return "k" },
		Settings: func(s *config.Settings) {
			s.Timeout.Limit, s.Cache.StoreTimeout, s.Cache.TTL, s.Collapser.Enabled = time.Hour, time.Minute, time.Hour, true
		},
	}))
	return r
}

// get returns the cached value, or else v.
func (r replica) get(v int) int {
	return command.Must(r.Execute(context.Background(), func() int { return v }))
}

// awaitLocal reads until the entry is in the local tier.
func (r replica) awaitLocal(t *testing.T, v int) {
	eventually(t, func(c *assert.CollectT) {
		assert.Equal(c, v, r.get(v))
		_, found := r.store.GetLocal(replicaKey)
		assert.True(c, found)
	})
}

// awaitNoLocal waits until the local tier has heard of an invalidation, or does not answer.
func (r replica) awaitNoLocal(t *testing.T) {
	eventually(t, func(c *assert.CollectT) {
		_, found := r.store.GetLocal(replicaKey)
		assert.False(c, found)
	})
}

func invalidationHoldsAcrossReplicas(t *testing.T, url string) {
	for _, invalidate := range []func(replica){func(r replica) { r.Invalidate(t.Context(), nil) }, replica.InvalidateAll} {
		name := "a name: " + rand.Text()
		a, b, c := newReplica(t, url, name, 0), newReplica(t, url, name, 0), newReplica(t, url, name, 10)
		bystander := newReplica(t, url, name+" other", 0)
		bystander.get(9)

		began, finish := make(chan struct{}), make(chan struct{})
		old := a.ExecuteAsync(t.Context(), func() int { close(began); <-finish; return 1 })
		<-began
		invalidate(b)
		close(finish)
		assert.Equal(t, 1, (<-old).Value)
		assert.Equal(t, []int{2, 2}, []int{b.get(2), a.get(3)}, "the run in flight was not stored")

		c.awaitLocal(t, 2)
		invalidate(b)
		assert.Equal(t, 4, a.get(4))
		c.awaitNoLocal(t)
		assert.Equal(t, 4, c.get(5))
		invalidate(c)
		assert.Equal(t, []int{6, 6}, []int{c.get(6), b.get(7)})

		assert.Equal(t, 9, bystander.get(0))
		assert.Zero(t, a.Stats().Count(events.CacheStoreFailed)+b.Stats().Count(events.CacheStoreFailed))
	}
}

func TestLaterCallDoesNotJoinARunThatAnotherReplicaInvalidated(t *testing.T) {
	url := redistest.Start(t).URL
	a, b := newReplica(t, url, "prices", 0), newReplica(t, url, "prices", 0)
	began, finish := make(chan struct{}), make(chan struct{})
	old := a.ExecuteAsync(t.Context(), func() int { close(began); <-finish; return 1 })
	<-began
	joiner := a.ExecuteAsync(t.Context(), func() int { return -1 })
	eventually(t, func(c *assert.CollectT) { assert.EqualValues(c, 1, a.Stats().Count(events.Collapsed)) })

	b.Invalidate(t.Context(), nil)
	assert.Equal(t, 2, a.get(2))
	close(finish)
	assert.Equal(t, []int{1, 1, 2}, []int{(<-old).Value, (<-joiner).Value, b.get(3)})
}

func TestReadAfterAnyReplicasInvalidationSeesTheWrite(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL
	replicas := []replica{newReplica(t, url, "p", 0), newReplica(t, url, "p", 0), newReplica(t, url, "p", 0)}
	var record atomic.Int64
	read := func() int { return int(record.Load()) }
	ctx, stop := context.WithCancel(t.Context())
	var readers sync.WaitGroup
	defer readers.Wait()
	defer stop()
	for _, r := range replicas {
		readers.Go(func() {
			for ctx.Err() == nil {
				_, _ = r.Execute(ctx, read)
			}
		})
	}
	for i := range 500 {
		written := record.Add(1)
		if i%2 == 0 {
			replicas[i%3].Invalidate(ctx, nil)
		} else {
			replicas[i%3].InvalidateAll()
		}
		require.EqualValues(t, written, command.Must(replicas[(i+1)%3].Execute(ctx, read)))
	}
}

func TestFlushDoesNotLetAnInvalidatedRunBeStored(t *testing.T) {
	server := redistest.Start(t)
	a, b := newReplica(t, server.URL, "p", 0), newReplica(t, server.URL, "p", 0)
	_, _ = a.Execute(t.Context(), func() int {
		b.Invalidate(t.Context(), nil)
		server.Do("FLUSHALL")
		server.Do("SCRIPT", "FLUSH")
		return 1
	})
	assert.Equal(t, []int{2, 2}, []int{b.get(2), a.get(3)})
	assert.InDelta(t, 3600, command.Must(strconv.Atoi(server.Do("TTL", "resilient:cache:p::"+replicaKey))), 120)
}

func TestLocalTierThatMayHaveMissedAnInvalidationDoesNotAnswer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user app on >secret "+rights)
	a, b := newReplica(t, "redis://app:secret@"+server.Addr, "p", 10), newReplica(t, server.URL, "p", 0)
	a.awaitLocal(t, 1)
	require.Equal(t, "OK", server.Do("ACL", "SETUSER", "app", "-subscribe"))
	server.Do("CLIENT", "KILL", "TYPE", "pubsub")
	b.Invalidate(t.Context(), nil)
	a.awaitNoLocal(t)

	server.Do("ACL", "SETUSER", "app", "+subscribe")
	require.NoError(t, b.store.Set(t.Context(), "other", cache.Entry[int]{Value: 1, Stored: time.Now()}, time.Hour))
	eventually(t, func(c *assert.CollectT) {
		_, _, _ = a.store.Get(t.Context(), "other")
		_, found := a.store.GetLocal("other")
		assert.True(c, found, "the tier answers again")
	})
	assert.Equal(t, 2, a.get(2), "but not with what it had")

	a.awaitLocal(t, 2)
	server.Hang(time.Hour)
	a.awaitNoLocal(t)
}

func TestHungRedisIsNotAskedAndHearsOfInvalidationsAfterwards(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	a, b := newReplica(t, server.URL, "p", 0), newReplica(t, server.URL, "p", 0)
	seen := record(a.reg, events.CacheStoreFailed)
	a.get(1)
	require.NoError(t, a.reg.Set("price", map[string]string{"cache.store_timeout": "200ms"}))
	server.Hang(5 * time.Second)
	eventually(t, func(c *assert.CollectT) {
		a.get(2)
		assert.Contains(c, seen(), "not asked")
	})
	a.Invalidate(t.Context(), nil)
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, 3, b.get(3)) })
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, 3, a.get(3)); assert.Equal(c, 3, a.get(4)) })
}

func newCache[T any](t *testing.T, fleet *resilientredis.Fleet, o resilientredis.CacheOptions[T], failures *[]error) func(T) T {
	s := cache.DefaultSettings()
	s.StoreTimeout = time.Minute
	c := command.Must(cache.New(s, cache.Options[T]{
		Store:        command.Must(resilientredis.NewCacheStore(fleet, "users", o)),
		OnStoreError: func(_ context.Context, err error) { *failures = append(*failures, err) },
	}))
	return func(v T) T {
		return command.Must(c.Do(t.Context(), "k", func(context.Context) (T, error) { return v, nil }))
	}
}

func TestEntryThatNoLongerFitsItsTypeIsAMiss(t *testing.T) {
	type old struct{ Name string }
	type same struct{ Name string }
	type renamed struct{ FullName string }
	fleet, failures := connect(t, redistest.Start(t).URL), new([]error)
	getOld := newCache(t, fleet, resilientredis.CacheOptions[old]{}, failures)
	getOld(old{"a"})
	assert.Equal(t, same{"a"}, newCache(t, fleet, resilientredis.CacheOptions[same]{}, failures)(same{"b"}))
	getRenamed := newCache(t, fleet, resilientredis.CacheOptions[renamed]{}, failures)
	assert.Equal(t, []renamed{{"c"}, {"c"}}, []renamed{getRenamed(renamed{"c"}), getRenamed(renamed{"d"})})
	assert.Equal(t, old{"a"}, getOld(old{"e"}), "both programs have hits during a rollout")
	assert.Empty(t, *failures)

	withFormat := func(format string) func(int) int {
		return newCache(t, fleet, resilientredis.CacheOptions[int]{
			Marshal:   func(n int) ([]byte, error) { return fmt.Appendf(nil, format, n), nil },
			Unmarshal: func(data []byte) (int, error) { return strconv.Atoi(string(data)) },
		}, failures)
	}
	withFormat("<%d>")(1)
	assert.Equal(t, []int{2, 2}, []int{withFormat("%d")(2), withFormat("%d")(3)})
	require.Len(t, *failures, 1)
	assert.ErrorContains(t, (*failures)[0], "does not fit its type")
}

func refusal[T any](fleet *resilientredis.Fleet) error {
	_, err := resilientredis.NewCacheStore(fleet, "n", resilientredis.CacheOptions[T]{})
	return err
}

func TestTypeThatJSONWouldStoreInPartIsRefused(t *testing.T) {
	type secret struct{ balance int }
	type base struct{ ID int }
	type tree struct {
		base
		At       time.Time
		Children map[string][]*tree
		Extra    any
		Hook     func() `json:"-"`
	}
	fleet := connect(t, redistest.Start(t).URL)
	assert.ErrorContains(t, refusal[[]struct{ S *secret }](fleet), "balance is not exported")
	assert.ErrorContains(t, refusal[chan secret](fleet), "chan")
	type order struct{ ID int }
	assert.ErrorContains(t, refusal[struct {
		base
		order
	}](fleet), `two fields named "ID"`)
	assert.ErrorContains(t, refusal[struct {
		time.Time
		Cents int
	}](fleet), "Cents would be lost")

	get := newCache(t, fleet, resilientredis.CacheOptions[*tree]{}, new([]error))
	want := &tree{base: base{secret{7}.balance}, At: time.Unix(1, 0).UTC(), Children: map[string][]*tree{"a": {{Extra: "x"}}}}
	get(want)
	assert.Equal(t, want, get(nil))
}

func TestValueThatJSONWouldChangeIsNotCached(t *testing.T) {
	url := redistest.Start(t).URL
	for _, v := range []any{"caf\xe9", 9007199254740993, map[string]any{"at": time.Unix(1, 0)}} {
		failures := new([]error)
		get := newCache(t, connect(t, url), resilientredis.CacheOptions[any]{}, failures)
		assert.Equal(t, []any{v, v}, []any{get(v), get(v)})
		require.Len(t, *failures, 2)
		assert.ErrorContains(t, (*failures)[0], "cannot be encoded")
	}
}

func TestCloseSendsTheInvalidationsThatAreStillDue(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := tcpproxy.Start(t, server.Addr)
	proxy.SetRoundTrip(40 * time.Millisecond)
	for name, invalidate := range map[string]func(replica){
		"one": func(r replica) { r.Invalidate(t.Context(), nil) },
		"all": replica.InvalidateAll,
		"while the store counts as hung": func(r replica) {
			for range 5 {
				r.get(1)
			}
			r.Invalidate(t.Context(), nil)
		},
	} {
		far, near := newReplica(t, "redis://"+proxy.Addr, name, 0), newReplica(t, server.URL, name, 0)
		require.NoError(t, far.reg.Set("price", map[string]string{"cache.store_timeout": "20ms"}))
		near.get(1)
		invalidate(far)
		require.NoError(t, far.fleet.Close())
		assert.Equal(t, 2, near.get(2), name)
	}

	r := newReplica(t, server.URL, "lost", 0)
	server.Kill()
	r.Invalidate(t.Context(), nil)
	assert.ErrorContains(t, r.fleet.Close(), "invalidations of cached results may be lost, 1 in all")
}

func TestCacheAndSettingsFollowASentinelsFailover(t *testing.T) {
	t.Parallel()
	sentinel := redistest.Redis.StartSentinel(t)
	sentinel.Primary.Do("SET", settingsKey, sevenSeconds)
	reg, a, b := watch(t, sentinel.URL), newReplica(t, sentinel.URL, "p", 10), newReplica(t, sentinel.URL, "p", 0)
	a.awaitLocal(t, 1)
	sentinel.Replica.Await("1", "EXISTS", "resilient:cache:p::"+replicaKey)
	sentinel.Primary.Kill()
	b.Invalidate(t.Context(), nil)
	sentinel.Replica.Await("role:master", "INFO", "replication")

	a.awaitLocal(t, 2)
	assert.Equal(t, 7*time.Second, limitOf(reg))
	sentinel.Replica.Do("SET", settingsKey, "defaults: {timeout.limit: 8s}")
	awaitLimit(t, reg, 8*time.Second)
}
