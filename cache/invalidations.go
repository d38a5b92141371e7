package cache

import (
	"math"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// longAgo is earlier than every reading of a clock.
const longAgo = time.Duration(math.MinInt64)

// invalidations remembers when keys were invalidated in this process. A Store's
// Delete can fail, or be overtaken by a slow Set, so entries from before then
// have to be ignored. It is used under the cache's lock.
type invalidations struct {
	byKey  *simplelru.LRU[string, time.Duration]
	all    time.Duration // every entry stored until then is invalid
	latest time.Duration // the latest timestamp
}

func newInvalidations() *invalidations {
	v := &invalidations{all: longAgo}
	// A key that no longer fits invalidates all that is as old, which errs on the
	// side of a miss. NewLRU fails only for a size below 1.
	v.byKey, _ = simplelru.NewLRU(1, func(_ string, at time.Duration) { v.all = max(v.all, at) })
	return v
}

// timestamp returns now, made later than every earlier result, so that a store
// and an invalidation at the same instant keep their order.
func (v *invalidations) timestamp(now time.Duration) time.Duration {
	v.latest = max(now, v.latest+1)
	return v.latest
}

func (v *invalidations) add(key string, now time.Duration) { v.byKey.Add(key, v.timestamp(now)) }

func (v *invalidations) addAll(now time.Duration) {
	v.byKey.Purge()
	v.all = max(v.all, v.timestamp(now))
}

// addAllUntil records another process's InvalidateAll.
func (v *invalidations) addAllUntil(at time.Duration) { v.all = max(v.all, at) }

func (v *invalidations) resize(keys int) { v.byKey.Resize(keys) }

// covers reports whether key has been invalidated since its entry was stored.
func (v *invalidations) covers(key string, stored time.Duration) bool {
	at, ok := v.byKey.Peek(key)
	return stored <= v.all || ok && stored <= at
}
