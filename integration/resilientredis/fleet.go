package resilientredis

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resilient/resilient/internal/clock"
)

// DefaultPrefix begins every key and channel, unless [Config] gives another.
const DefaultPrefix = "resilient:"

// requestTimeout bounds a request that no setting bounds.
const requestTimeout = 5 * time.Second

// Config says how to reach Redis. Give either URL or Client.
type Config struct {
	// URL has go-redis's form, with rediss:// for TLS:
	//
	//	redis://user:password@host:6379/0                      one node
	//	redis://host1:26379?addr=host2:26379&master_name=main  Sentinel
	//	redis://host1:6379?addr=host2:6379                     Cluster
	//	redis://host:6379?cluster=true                         Cluster, with one address
	URL string
	// Password takes the place of the URL's, so that the URL need not be a secret.
	// With Sentinel it is the password of the servers that hold the data.
	Password string
	// Client is a client of your own. It must send writes to a primary, and
	// [Fleet.Close] leaves it open.
	Client redis.UniversalClient
	// Prefix begins every key and channel. Processes with the same prefix are one
	// fleet, so give each service its own. Default [DefaultPrefix].
	Prefix string
}

// Fleet is a process's link to the others. It is safe for concurrent use.
type Fleet struct {
	client     redis.UniversalClient
	ownsClient bool
	prefix     string
	address    string // for errors; it holds no secret
	listener   *listener
	limits     func() *limitStore // made on first use

	// Background work runs until Close cancels lifetime.
	lifetime context.Context
	cancel   context.CancelFunc
}

// New returns a Fleet, which must be closed. It does not wait for Redis, so a
// process can start during an outage; [Fleet.Check] tests the connection. Its
// errors never quote the URL.
func New(c Config) (*Fleet, error) {
	f := &Fleet{client: c.Client, ownsClient: c.Client == nil, prefix: cmp.Or(c.Prefix, DefaultPrefix)}
	switch {
	case (c.URL == "") == (c.Client == nil):
		return nil, errors.New("redis: give either Config.URL or Config.Client")
	case c.Client != nil && c.Password != "":
		return nil, errors.New("redis: Config.Password is for a URL: give a client its password in its own options")
	case c.Client == nil:
		var err error
		f.client, f.address, err = open(c.URL, c.Password)
		if err != nil {
			return nil, fmt.Errorf("redis: %w", err)
		}
	}
	f.lifetime, f.cancel = context.WithCancel(context.Background())
	f.listener = newListener(f)
	f.limits = sync.OnceValue(func() *limitStore { return newLimitStore(f) })
	return f, nil
}

// Close stops the background work, and closes the client if New made it.
func (f *Fleet) Close() error {
	f.cancel()
	if f.ownsClient {
		return f.client.Close()
	}
	return nil
}

// outlasting returns a context for a request that the caller may leave behind. A
// client closes the connection of a request whose deadline passes, so with short
// deadlines a slow server would get only new connections, and finish none of them.
func outlasting(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
}

// repeat calls work, with a pause after each call, until f is closed.
func (f *Fleet) repeat(pause time.Duration, work func(context.Context)) {
	for f.lifetime.Err() == nil {
		work(f.lifetime)
		_ = clock.Sleep(f.lifetime, pause)
	}
}

// Client returns the client, for commands of your own.
func (f *Fleet) Client() redis.UniversalClient { return f.client }

// checkScript uses every command that the other scripts do.
var checkScript = redis.NewScript(`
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
redis.call('ZADD', key, 1, 'a')
redis.call('ZCARD', key)
redis.call('ZRANGE', key, 0, 0)
redis.call('ZREMRANGEBYRANK', key, 0, 0)
redis.call('ZREMRANGEBYSCORE', key, 0, 1)
return 1`)

// Check tries each command that this package uses, and leaves nothing behind.
// Its error names the cause: no connection, a wrong password, a missing right or
// a read-only replica. Without Check, such errors show only as events.
func (f *Fleet) Check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := []string{f.prefix + "check"}
	for _, try := range []func() error{
		func() error { return checkScript.Eval(ctx, f.client, name).Err() },
		func() error { return checkScript.Run(ctx, f.client, name).Err() },
		func() error { return f.client.Publish(ctx, name[0], "").Err() },
		func() error {
			subscription := f.client.Subscribe(ctx, name...)
			defer subscription.Close()
			_, err := subscription.ReceiveTimeout(ctx, requestTimeout)
			return err
		},
	} {
		if err := try(); err != nil {
			return f.explain(err)
		}
	}
	return nil
}
