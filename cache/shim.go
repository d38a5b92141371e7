package cache

// SetName is temporary: use Options.Name.
func (c *Cache[T]) SetName(name string) { c.remote.allMarker = allMarkerPrefix + name }
