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
	// Client is a client of your own. It must send writes to a primary, and cannot
	// be a Ring. [Fleet.Close] leaves it open.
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
	close      func() error       // runs once

	mu sync.Mutex
	// undelivered has a function for each cache, which returns the Redis keys whose
	// deletion has not been confirmed.
	undelivered []func() []string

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
	case isRing(c.Client):
		return nil, fmt.Errorf("redis: Config.Client is a Ring: %w", errSeparateServers)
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
	f.close = sync.OnceValue(f.shutDown)
	return f, nil
}

// isRing also knows a Ring that another type embeds.
func isRing(client redis.UniversalClient) bool {
	_, is := client.(interface{ Options() *redis.RingOptions })
	return is
}

// Close stops the background work, and closes the client if New made it. First it
// sends the invalidations that Redis has not confirmed. If that fails within 5
// seconds, its error says so: other processes may then read the old entries.
func (f *Fleet) Close() error { return f.close() }

func (f *Fleet) shutDown() error {
	f.cancel()
	err := f.deliver()
	if f.ownsClient {
		err = errors.Join(err, f.client.Close())
	}
	return err
}

func (f *Fleet) deliver() error {
	f.mu.Lock()
	caches := f.undelivered
	f.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	pipe := f.client.Pipeline()
	for _, undelivered := range caches {
		for _, key := range undelivered() {
			deleteScript.Eval(ctx, pipe, []string{key}, f.listener.channel)
		}
	}
	due := pipe.Len()
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("invalidations of cached results may be lost, %d in all: %w", due, f.explain(err))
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
