// Package resilientredis lets the processes of a service share state through
// Redis or Valkey: on one node, behind Sentinel or in a Cluster.
//
// Make one [Fleet] in each process, from a URL or from a go-redis client, and
// use the parts that you need:
//
//   - [Fleet.WatchSettings] and [Fleet.Editor] keep the settings of all processes
//     in one document.
//   - [NewCacheStore] shares a command's cached results.
//   - [Fleet.RateLimitStore] makes each rate limit hold for all processes together.
//
// Calls go on while Redis is down or slow. The last good settings stay, the cache
// misses, and each process keeps to its recent share of a rate limit.
package resilientredis
