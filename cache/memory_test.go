package cache_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

func newCache[T any](t *testing.T, o cache.Options[T], change func(*cache.Settings)) *cache.Cache[T] {
	s := cache.DefaultSettings()
	change(&s)
	c, err := cache.New(s, o)
	require.NoError(t, err)
	return c
}

// offer returns the cached value, or else value.
func offer[T any](c *cache.Cache[T], key string, value T) T {
	got, _ := c.Do(context.Background(), key, func(context.Context) (T, error) { return value, nil })
	return got
}

// holds reports whether c answers for key when the function fails.
func holds[T any](c *cache.Cache[T], key string) bool {
	_, err := c.Do(context.Background(), key, func(context.Context) (none T, _ error) { return none, errDown })
	return err == nil
}

func TestExpiredEntriesAreFreedAsCallsPass(t *testing.T) {
	type page [1024]byte
	for name, c := range map[string]struct {
		ttl   func(*page, time.Duration) time.Duration
		stale time.Duration
		held  int
	}{
		"by the setting":                 {held: 60},
		"once no longer of use as stale": {stale: time.Minute, held: 120},
		"by their own rule":              {ttl: func(*page, time.Duration) time.Duration { return 10 * time.Second }, held: 10},
	} {
		synctest.Test(t, func(t *testing.T) {
			pages := newCache(t, cache.Options[*page]{TTL: c.ttl}, func(s *cache.Settings) { s.StaleIfError = c.stale })
			var made []weak.Pointer[page]
			alive := func() int {
				runtime.GC()
				made = slices.DeleteFunc(made, func(p weak.Pointer[page]) bool { return p.Value() == nil })
				return len(made)
			}
			for i := range 1000 {
				time.Sleep(time.Second)
				made = append(made, weak.Make(offer(pages, strconv.Itoa(i), new(page))))
			}
			assert.Equal(t, c.held, alive(), name)
			time.Sleep(time.Hour)
			assert.False(t, holds(pages, "another"))
			assert.Zero(t, alive(), "%s: a call that stores nothing frees them too", name)
			runtime.KeepAlive(pages)
		})
	}
}

func TestBytesAreBounded(t *testing.T) {
	c := newCache(t, cache.Options[json.RawMessage]{}, func(s *cache.Settings) { s.MaxBytes = 303 })
	held := func() []string {
		return slices.DeleteFunc([]string{"a", "b", "c", "d", "e"}, func(key string) bool { return !holds(c, key) })
	}
	for _, key := range []string{"a", "b", "c", "a", "d"} {
		offer(c, key, make(json.RawMessage, 100))
	}
	assert.Equal(t, []string{"a", "c", "d"}, held())
	assert.Len(t, offer(c, "e", make(json.RawMessage, 303)), 303)
	assert.Equal(t, []string{"a", "c", "d"}, held(), "a value above the bound evicts nothing")

	s := cache.DefaultSettings()
	s.MaxBytes = 150
	require.NoError(t, c.Configure(s))
	assert.Equal(t, []string{"d"}, held())
}

func TestTheRuleSaysWhatIsCachedAndForHowLong(t *testing.T) {
	rule := func(seconds int, usual time.Duration) time.Duration {
		if seconds == 1 {
			return usual
		}
		return time.Duration(seconds) * time.Second
	}
	for _, shared := range []cache.Store[int]{nil, &store{before: healthy}} {
		synctest.Test(t, func(t *testing.T) {
			s := cache.DefaultSettings()
			c := newCache(t, cache.Options[int]{TTL: rule, Store: shared}, func(*cache.Settings) {})
			values := []int{-5, 0, 1, 10, 3600}
			for _, v := range values {
				require.Equal(t, v, offer(c, strconv.Itoa(v), v))
			}
			heldAfter := func(d time.Duration) []int {
				time.Sleep(d)
				return slices.DeleteFunc(slices.Clone(values), func(v int) bool { return !holds(c, strconv.Itoa(v)) })
			}
			assert.Equal(t, []int{1, 10, 3600}, heldAfter(9*time.Second))
			assert.Equal(t, []int{1, 3600}, heldAfter(2*time.Second))
			s.TTL = 20 * time.Second
			require.NoError(t, c.Configure(s))
			assert.Equal(t, []int{3600}, heldAfter(10*time.Second), "only the usual time follows the setting")
			assert.Empty(t, heldAfter(time.Hour))
		})
	}
}

func TestAResultThatIsNotCachedRemovesTheStaleEntry(t *testing.T) {
	log := quiet.Capture(t)
	rule := func(v int, usual time.Duration) time.Duration { return usual * time.Duration(1/v) } // 0 panics, 2 refuses
	for _, shared := range []cache.Store[int]{nil, &store{before: healthy}} {
		synctest.Test(t, func(t *testing.T) {
			c := newCache(t, cache.Options[int]{TTL: rule, Store: shared}, func(s *cache.Settings) { s.StaleIfError = time.Hour })
			for _, refused := range []int{0, 2} {
				offer(c, "k", 1)
				time.Sleep(2 * time.Minute)
				require.True(t, holds(c, "k"))
				assert.Equal(t, refused, offer(c, "k", refused))
				assert.False(t, holds(c, "k"))
			}
		})
	}
	assert.Equal(t, 2, log.Panics())
}

func TestTheCacheAgreesWithAPlainModel(t *testing.T) {
	type value struct {
		key     string
		size    int
		ttl     time.Duration
		expires time.Time
	}
	const maxEntries, maxBytes = 8, 300
	synctest.Test(t, func(t *testing.T) {
		c := newCache(t, cache.Options[value]{
			TTL:  func(v value, _ time.Duration) time.Duration { return v.ttl },
			Size: func(v value) int { return v.size - len(v.key) },
		}, func(s *cache.Settings) { s.TTL, s.MaxEntries, s.MaxBytes = 20*time.Second, maxEntries, maxBytes })
		var model []value // least recently used first
		bytes := func() (n int) {
			for _, v := range model {
				n += v.size
			}
			return n
		}
		random := rand.New(rand.NewPCG(3, 4))
		for range 20_000 {
			time.Sleep(time.Duration(random.IntN(3)) * time.Second)
			model = slices.DeleteFunc(model, func(v value) bool { return !v.expires.After(time.Now()) })
			v := value{key: strconv.Itoa(random.IntN(14)), size: 2 + random.IntN(80), ttl: time.Duration(random.IntN(5)) * 10 * time.Second}
			v.expires = time.Now().Add(v.ttl)
			want := v
			if i := slices.IndexFunc(model, func(m value) bool { return m.key == v.key }); i >= 0 {
				want = model[i]
				model = slices.Delete(model, i, i+1)
			}
			switch random.IntN(200) {
			case 0:
				c.InvalidateAll()
				model = nil
				continue
			case 1, 2, 3, 4:
				c.Invalidate(t.Context(), v.key)
				continue
			}
			require.Equal(t, want, offer(c, v.key, v))
			if want.ttl > 0 {
				model = append(model, want)
			}
			for len(model) > maxEntries || bytes() > maxBytes {
				model = model[1:]
			}
		}
	})
}
