package resilientredis

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resilient/resilient/cache"
	"github.com/resilient/resilient/internal/check"
)

// Each entry is a hash. Its field "token" is random, and is made by the first read
// that finds no hash; a write needs the token that its run read. Deleting the hash
// therefore refuses every run in flight, and so does an eviction or a flush.
//
// One more hash has a token for the whole store, its generation. An entry records
// the generation that its run read, and counts only while that is current. The two
// are not in one script, since a Cluster has them on different nodes.

const (
	// tokenLife is how long a miss may take to store its result.
	tokenLife = 5 * time.Minute
	// maxKeep bounds an expiry, which Redis refuses if it overflows.
	maxKeep = 10 * 365 * 24 * time.Hour
	// headerSize is that of an entry's generation, time and TTL.
	headerSize = tokenSize + 8 + 8
	tokenSize  = 16
)

var _ cache.ClosableStore = (*CacheStore[int])(nil)

// CacheOptions are the optional parts of a [CacheStore].
type CacheOptions[T any] struct {
	// LocalEntries is how many entries each process also keeps in its memory, where
	// a hit costs no round trip. Another process's invalidation reaches them within
	// a second. Callers then share one value, unless Spec.Clone is set. Default 0: none.
	LocalEntries int
	// Marshal and Unmarshal take the place of encoding/json. Give both or neither.
	Marshal   func(T) ([]byte, error)
	Unmarshal func([]byte) (T, error)
}

// CacheStore holds a command's cached results in Redis: give it as
// Spec.CacheStore. It is a [cache.VersionedStore], a [cache.LocalStore] and a [cache.ClosableStore].
// Its methods wait for Redis for up to 5 seconds even if their context ends; the
// cache stops waiting for them after cache.store_timeout.
type CacheStore[T any] struct {
	fleet *Fleet
	base  string // the generation's key, and the beginning of the others
	codec codec[T]
	local *localTier[T] // nil without one
}

// NewCacheStore returns the store of that name. Give each command its own, since
// InvalidateAll empties the whole store.
//
// An entry is read only by programs whose T has the same fields, so after a change
// to T the older entries are misses. NewCacheStore refuses a T that JSON would
// store only in part, such as a struct with unexported fields. A value that JSON would
// change, such as a string that is not UTF-8, is not cached and raises CacheStoreFailed.
func NewCacheStore[T any](f *Fleet, name string, o CacheOptions[T]) (*CacheStore[T], error) {
	c, err := newCodec(o.Marshal, o.Unmarshal)
	err = errors.Join(err, check.Name("the name", name), check.AtLeast("CacheOptions.LocalEntries", o.LocalEntries, 0))
	if err != nil {
		return nil, fmt.Errorf("redis cache store %.64q: %w", name, err)
	}
	s := &CacheStore[T]{fleet: f, base: f.prefix + "cache:" + url.QueryEscape(name) + ":", codec: c}
	if o.LocalEntries > 0 {
		s.local = newLocalTier[T](o.LocalEntries)
		f.listener.add(s.base, s.local)
	}
	return s, nil
}

// readScript returns a hash's token and one more field. ARGV has that field, a new
// token, and the milliseconds for which a hash without the field stays, or 0 for ever.
var readScript = newScript(`
local found = redis.call('HMGET', KEYS[1], 'token', ARGV[1])
if not found[1] then
	found[1] = ARGV[2]
	redis.call('HSET', KEYS[1], 'token', ARGV[2])
end
if not found[2] and ARGV[3] ~= '0' and redis.call('PTTL', KEYS[1]) < tonumber(ARGV[3]) then
	redis.call('PEXPIRE', KEYS[1], ARGV[3])
end
return {found[1], found[2] or ''}`)

// GetVersioned returns key's entry and version, in one round trip.
func (s *CacheStore[T]) GetVersioned(ctx context.Context, key string) (_ cache.Entry[T], found bool, version string, _ error) {
	ctx, cancel := outlasting(ctx)
	defer cancel()
	heard := s.local.heard(key)
	replies, err := s.read(ctx, key, readScript.EvalSha)
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		replies, err = s.read(ctx, key, readScript.Eval)
	}
	if err != nil {
		return cache.Entry[T]{}, false, "", s.fleet.explain(err)
	}
	token, data, generation := replies[0], replies[1], replies[2]
	version = generation + token
	if len(data) < headerSize || !strings.HasPrefix(data, generation) {
		return cache.Entry[T]{}, false, version, nil
	}
	e, err := s.decode([]byte(data[tokenSize:]))
	if err != nil {
		return cache.Entry[T]{}, false, version, err
	}
	s.local.add(key, e, heard)
	return e, true, version, nil
}

type evalFunc func(context.Context, redis.Scripter, []string, ...any) *redis.Cmd

// read returns readScript's two replies for key, and then those for the generation.
// Key comes first because its script is the one that writes, and go-redis looks only
// at a pipeline's first error to learn that a server has been demoted.
func (s *CacheStore[T]) read(ctx context.Context, key string, eval evalFunc) (replies []string, _ error) {
	pipe, token := s.fleet.client.Pipeline(), rand.Text()[:tokenSize]
	commands := []*redis.Cmd{
		eval(ctx, pipe, []string{s.entryKey(key)}, s.codec.field, token, tokenLife.Milliseconds()),
		eval(ctx, pipe, []string{s.base}, s.codec.field, token, 0),
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, err
	}
	for _, command := range commands {
		reply, err := command.StringSlice()
		if err != nil {
			return nil, err
		}
		replies = append(replies, reply...)
	}
	return replies, nil
}

func (s *CacheStore[T]) entryKey(key string) string { return s.base + ":" + key }

func (s *CacheStore[T]) decode(data []byte) (cache.Entry[T], error) {
	value, err := s.codec.unmarshal(data[16:])
	if err != nil {
		return cache.Entry[T]{}, fmt.Errorf("redis: an entry does not fit its type: %w", err)
	}
	stored, ttl := int64(binary.BigEndian.Uint64(data)), time.Duration(binary.BigEndian.Uint64(data[8:]))
	return cache.Entry[T]{Value: value, Stored: time.Unix(0, stored), TTL: ttl}, nil
}

// writeScript's ARGV has the token, the field, its data, and the milliseconds to keep it.
var writeScript = newScript(`
if redis.call('HMGET', KEYS[1], 'token')[1] ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], ARGV[2], ARGV[3])
return redis.call('PEXPIRE', KEYS[1], ARGV[4])`)

// SetVersioned stores e, unless key has been deleted since its version was read.
func (s *CacheStore[T]) SetVersioned(ctx context.Context, key, version string, e cache.Entry[T], keep time.Duration) error {
	if len(version) != 2*tokenSize {
		return errors.New("redis: the version is not one that GetVersioned returned")
	}
	value, err := s.codec.marshal(e.Value)
	if err != nil {
		return fmt.Errorf("redis: a result cannot be encoded: %w", err)
	}
	data := append(make([]byte, 0, headerSize+len(value)), version[:tokenSize]...)
	data = binary.BigEndian.AppendUint64(data, uint64(e.Stored.UnixNano()))
	data = binary.BigEndian.AppendUint64(data, uint64(e.TTL))
	ctx, cancel := outlasting(ctx)
	defer cancel()
	defer s.local.remove(key)
	return s.fleet.explain(writeScript.Run(ctx, s.fleet.client, []string{s.entryKey(key)},
		version[tokenSize:], s.codec.field, append(data, value...), min(keep, maxKeep).Milliseconds()+1).Err())
}

// Get returns key's entry from Redis.
func (s *CacheStore[T]) Get(ctx context.Context, key string) (cache.Entry[T], bool, error) {
	e, found, _, err := s.GetVersioned(ctx, key)
	return e, found, err
}

// Set stores e at key's present version.
func (s *CacheStore[T]) Set(ctx context.Context, key string, e cache.Entry[T], keep time.Duration) error {
	_, _, version, err := s.GetVersioned(ctx, key)
	if version == "" {
		return err
	}
	return s.SetVersioned(ctx, key, version, e, keep)
}

// GetLocal returns the copy of key's entry in this process's memory. It has none
// while the process cannot hear of invalidations.
func (s *CacheStore[T]) GetLocal(key string) (cache.Entry[T], bool) {
	if s.local == nil || !s.fleet.listener.isCurrent() {
		return cache.Entry[T]{}, false
	}
	return s.local.get(key)
}

// Delete removes key's entry for every process.
func (s *CacheStore[T]) Delete(ctx context.Context, key string) error {
	defer s.local.remove(key)
	return s.delete(ctx, s.entryKey(key))
}

// DeleteAll removes every entry for every process. Their memory is freed as they expire.
func (s *CacheStore[T]) DeleteAll(ctx context.Context) error {
	defer s.local.clear()
	return s.delete(ctx, s.base)
}

// TrackUndelivered is for the cache. [Fleet.Close] sends what undelivered returns.
func (s *CacheStore[T]) TrackUndelivered(undelivered func() (keys []string, all bool)) {
	s.fleet.mu.Lock()
	defer s.fleet.mu.Unlock()
	s.fleet.undelivered = append(s.fleet.undelivered, func() (redisKeys []string) {
		keys, all := undelivered()
		if all {
			return []string{s.base}
		}
		for _, key := range keys {
			redisKeys = append(redisKeys, s.entryKey(key))
		}
		return redisKeys
	})
}

// deleteScript also tells the local tiers. A process without one cannot know whether others have.
var deleteScript = newScript(`
redis.call('DEL', KEYS[1])
return redis.call('PUBLISH', ARGV[1], KEYS[1])`)

func (s *CacheStore[T]) delete(ctx context.Context, redisKey string) error {
	ctx, cancel := outlasting(ctx)
	defer cancel()
	return s.fleet.explain(deleteScript.Run(ctx, s.fleet.client, []string{redisKey}, s.fleet.listener.channel).Err())
}
