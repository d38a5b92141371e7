// Package caching is a temporary shim for package cache.
package caching

import "github.com/resilient/resilient/cache"

type (
	Settings     = cache.Settings
	Cache[T any] = cache.Cache[T]
	Fill[T any]  = cache.Fill[T]
)
