package resilientredis

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

var errSeparateServers = errors.New("its servers do not pass messages to each other, so invalidations would be lost: use one node, Sentinel or a Cluster")

// checkScript uses every command that the other scripts do.
var checkScript = newScript(`
local key = KEYS[1]
redis.call('SET', key, redis.call('TIME')[1])
redis.call('GET', key)
redis.call('DEL', key)
redis.call('HSET', key, 'a', 1)
redis.call('PEXPIRE', key, 1000)
redis.call('PTTL', key)
redis.call('HMGET', key, 'a')
redis.call('HGETALL', key)
redis.call('HDEL', key, 'a')
redis.call('ZRANGE', key, 0, 1, 'BYSCORE')
redis.call('ZADD', key, 1, 'a')
redis.call('ZCARD', key)
redis.call('ZREMRANGEBYRANK', key, 0, 0)
redis.call('ZREMRANGEBYSCORE', key, 0, 1)
return 1`)

// Check tries each command that this package uses, and leaves nothing behind.
// Its error names the cause: no connection, a wrong password, a missing right, a
// read-only replica, a server older than Redis 6.2, or a client that spreads keys
// over separate servers. Without Check, such errors show only as events and in the log.
func (f *Fleet) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := f.prefix + "check:" + rand.Text()
	for _, try := range []func() error{
		func() error { return checkScript.Eval(ctx, f.client, []string{name}).Err() },
		func() error { return checkScript.Run(ctx, f.client, []string{name}).Err() },
		func() error { return f.client.Publish(ctx, name, "").Err() },
		func() error { return f.checkInvalidations(ctx, name) },
	} {
		if err := try(); err != nil {
			return f.explain(err)
		}
	}
	return nil
}

// checkInvalidations deletes keys that do not exist, enough to reach every server
// of a client that has several, and expects to hear of each.
func (f *Fleet) checkInvalidations(ctx context.Context, channel string) error {
	const keys, patience = 32, 2 * time.Second
	subscription := f.client.Subscribe(ctx, channel)
	defer subscription.Close()
	if _, err := subscription.ReceiveTimeout(ctx, requestTimeout); err != nil {
		return err
	}
	pipe := f.client.Pipeline()
	for i := range keys {
		deleteScript.Eval(ctx, pipe, []string{channel + ":" + strconv.Itoa(i)}, channel)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	for heard := range keys {
		_, err := subscription.ReceiveTimeout(ctx, patience)
		if errors.Is(err, os.ErrDeadlineExceeded) && ctx.Err() == nil {
			return fmt.Errorf("the client heard %d of %d messages: %w", heard, keys, errSeparateServers)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
