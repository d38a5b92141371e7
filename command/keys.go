package command

import (
	"context"
	"net/url"

	"github.com/resilient/resilient/internal/layers/caching"
)

// findKeys asks the Spec for the call's partition and keys.
func (c *call[In, Out]) findKeys() {
	cmd, s := c.cmd, c.settings
	if cmd.spec.Partition != nil {
		c.partition = cmd.spec.Partition(c.ctx, c.in)
	}
	if cmd.collapser == nil {
		return
	}
	if cmd.applied.Load() != s {
		cmd.catchUp()
	}
	c.cacheKey, c.collapseKey = cmd.keys(c.ctx, c.in, c.partition, s.Cache.Enabled, s.Collapser.Enabled)
}

// keys returns those of the input's keys that are asked for.
func (c *Command[In, Out]) keys(ctx context.Context, in In, partition string, cached, collapsed bool) (cacheKey, collapseKey string) {
	if c.spec.CacheKey != nil && (cached || collapsed && c.spec.CollapseKey == nil) {
		cacheKey = c.scoped(partition, c.spec.CacheKey(ctx, in))
	}
	if collapsed {
		if collapseKey = cacheKey; c.spec.CollapseKey != nil {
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
	_ = c.collapser.Configure(s.Collapser) // a snapshot is valid
	if c.cache != nil {
		if old.cacheOffs != s.cacheOffs {
			c.InvalidateAll()
		}
		c.cache.Configure(caching.Settings(s.Cache))
	}
	c.applied.Store(s)
}

// Invalidate removes the cached entry for in, fresh or stale. No run that is in
// flight for it, or has just ended, is stored or shared with later calls.
func (c *Command[In, Out]) Invalidate(ctx context.Context, in In) {
	if c.collapser == nil {
		return
	}
	var partition string
	if c.spec.Partition != nil {
		partition = c.spec.Partition(ctx, in)
	}
	// Runs are forgotten before the entry goes, so that a call which misses the
	// cache cannot join an old one, and after, since a new one may have read it.
	cacheKey, collapseKey := c.keys(ctx, in, partition, true, true)
	if c.collapser.Forget(collapseKey); cacheKey != "" {
		c.catchUp()
		c.cache.Invalidate(ctx, cacheKey)
		c.collapser.Forget(collapseKey)
	}
}

// InvalidateAll is Invalidate for every input.
func (c *Command[In, Out]) InvalidateAll() {
	if c.collapser != nil {
		c.collapser.ForgetAll()
	}
	if c.cache != nil {
		c.cache.InvalidateAll()
		c.collapser.ForgetAll()
	}
}
