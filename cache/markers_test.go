package cache_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/cache"
)

// nearStore is a store that has a copy of each entry in the process.
type nearStore struct{ entries sync.Map }

func (s *nearStore) GetLocal(key string) (cache.Entry[string], bool) {
	held, _ := s.entries.Load(key)
	e, found := held.(cache.Entry[string])
	return e, found
}

func (s *nearStore) Get(_ context.Context, key string) (cache.Entry[string], bool, error) {
	e, found := s.GetLocal(key)
	return e, found, nil
}

func (s *nearStore) Set(_ context.Context, key string, e cache.Entry[string], _ time.Duration) error {
	s.entries.Store(key, e)
	return nil
}

func (s *nearStore) Delete(_ context.Context, key string) error {
	s.entries.Delete(key)
	return nil
}

func TestNoKeyReadsOrRemovesTheRecordOfAnInvalidation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := new(nearStore)
		open := func() *cache.Cache[string] {
			c, err := cache.New(cache.DefaultSettings(), cache.Options[string]{Store: store})
			require.NoError(t, err)
			return c
		}
		get := func(c *cache.Cache[string], key, fresh string) string {
			value, err := c.Do(t.Context(), key, func(context.Context) (string, error) { return fresh, nil })
			require.NoError(t, err)
			synctest.Wait()
			return value
		}
		one := open()
		get(one, "price", "old")
		time.Sleep(time.Second)
		one.InvalidateAll()

		other := open()
		assert.Equal(t, "its own", get(other, "%invalidated-all/", "its own"))
		other.Invalidate(t.Context(), "%invalidated-all/")
		_, kept := store.GetLocal("%invalidated-all/")
		assert.True(t, kept)
	})
}
