package command

import (
	"context"
	"net/url"
	"strconv"

	"github.com/resilient/resilient/internal/request"
)

// keys is what the Spec says of one call.
type keys struct {
	partition, quota      string
	cacheKey, collapseKey string          // empty if that layer is not in play
	cacheVersion          string          // what a versioned store said with its miss
	cost                  int             // in tokens of the rate limit
	request               request.Request // nil unless a client adapter makes the call
}

// findKeys asks the Spec about the call.
func (c *call[In, Out]) findKeys() {
	cmd, s := c.cmd, c.settings
	c.partition, c.cost = cmd.partitionOf(c.ctx, c.in), 1
	if cmd.adapted {
		c.request = any(c.in).(request.Request)
	}
	if cmd.spec.Cost != nil && s.RateLimit.Enabled {
		c.cost = cmd.spec.Cost(c.ctx, c.in)
	}
	if cmd.spec.Quota != nil {
		c.quota = cmd.spec.Quota(c.ctx, c.in)
	}
	if cmd.flights != nil {
		cmd.catchUp()
		c.cacheKey, c.collapseKey = cmd.sharingKeys(c.ctx, c.in, c.partition, s.Cache.Enabled, s.Collapser.Enabled)
	}
}

func (c *Command[In, Out]) partitionOf(ctx context.Context, in In) string {
	if c.spec.Partition == nil {
		return ""
	}
	return c.spec.Partition(ctx, in)
}

// sharingKeys returns those of the input's keys that are asked for.
func (c *Command[In, Out]) sharingKeys(ctx context.Context, in In, partition string, cached, collapsed bool) (cacheKey, collapseKey string) {
	if c.spec.CacheKey != nil && (cached || collapsed && c.spec.CollapseKey == nil) {
		cacheKey = c.scoped(partition, c.spec.CacheKey(ctx, in))
	}
	if collapsed {
		collapseKey = cacheKey
		if c.spec.CollapseKey != nil {
			collapseKey = c.scoped(partition, c.spec.CollapseKey(ctx, in))
		}
	}
	if !cached {
		cacheKey = ""
	}
	return cacheKey, collapseKey
}

// scoped keeps the keys of different partitions, and in a shared store of
// different commands, apart.
func (c *Command[In, Out]) scoped(partition, key string) string {
	switch {
	case key == "":
		return ""
	case c.spec.Partition != nil:
		return c.keyPrefix + url.PathEscape(partition) + "/" + key
	case c.keyPrefix != "":
		return c.keyPrefix + "/" + key
	}
	return key
}

// atVersion returns the call as it goes on after a miss in a versioned store. It
// shares a run only with calls that saw the same version, so none that began
// before another process invalidated the key.
func (c *call[In, Out]) atVersion(version string) call[In, Out] {
	next := *c
	next.cacheVersion = version
	if next.collapseKey != "" {
		next.collapseKey = strconv.Quote(version) + next.collapseKey // no escaped name begins with a quote
	}
	return next
}

// catchUp gives the cache and the collapser the latest settings.
func (c *Command[In, Out]) catchUp() {
	if c.applied.Load() == c.entry.snapshot.Load() {
		return
	}
	c.applying.Lock()
	defer c.applying.Unlock()
	old, s := c.applied.Load(), c.entry.snapshot.Load()
	if old == s {
		return
	}
	_ = c.flights.Configure(s.Collapser) // they are valid
	if c.cache != nil {
		if old.cacheOffs != s.cacheOffs {
			c.flights.ForgetAll()
			c.cache.Clear() // the other processes may have kept their caches on
			c.flights.ForgetAll()
		}
		_ = c.cache.Configure(s.Cache)
	}
	c.applied.Store(s)
}

// Invalidate removes the cached entry for in, fresh or stale. No run that is in
// flight for it, or has just ended, is stored or shared with later calls. With
// Spec.CacheStore, the entry goes for every process that shares the store.
func (c *Command[In, Out]) Invalidate(ctx context.Context, in In) {
	if c.flights == nil {
		return
	}
	// Runs are forgotten before the entry goes, so that a call which misses the
	// cache cannot join an old one, and after, since a new one may have read it.
	cacheKey, collapseKey := c.sharingKeys(ctx, in, c.partitionOf(ctx, in), true, true)
	c.flights.Forget(collapseKey)
	if cacheKey != "" {
		c.catchUp()
		c.cache.Invalidate(ctx, cacheKey)
		c.flights.Forget(collapseKey)
	}
}

// InvalidateAll is Invalidate for every input.
func (c *Command[In, Out]) InvalidateAll() {
	if c.flights != nil {
		c.flights.ForgetAll()
	}
	if c.cache != nil {
		c.cache.InvalidateAll()
		c.flights.ForgetAll()
	}
}
