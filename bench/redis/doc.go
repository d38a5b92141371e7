// Package redis measures package resilientredis against a real server, beside
// go-redis/redis_rate. docs/performance.md has the commands and the figures.
package redis
