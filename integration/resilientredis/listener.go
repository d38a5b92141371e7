package resilientredis

import (
	"context"
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resilient/resilient/internal/clock"
)

const (
	// A subscription can die in silence, so the process publishes to itself. An
	// echo shows that it has heard all that was published before.
	echoInterval = 250 * time.Millisecond
	// echoLife is for how long after an echo was sent the local tiers may answer.
	echoLife = time.Second
	// resubscribeAfter is the silence after which the connection is given up.
	resubscribeAfter = 2 * time.Second
)

// tier is a localTier of any type.
type tier interface {
	remove(key string)
	clear()
}

// listener tells a Fleet's local tiers of invalidations, over one subscription.
// Each message is the Redis key that was deleted.
type listener struct {
	fleet        *Fleet
	channel      string
	clock        *clock.Clock
	currentUntil atomic.Int64
	refusal      refusal

	mu    sync.Mutex
	tiers map[string][]tier // by their store's base
}

func newListener(f *Fleet) *listener {
	return &listener{fleet: f, channel: f.prefix + "invalidated", clock: clock.New(), tiers: make(map[string][]tier)}
}

// isCurrent reports whether every invalidation older than echoLife has been heard.
func (l *listener) isCurrent() bool { return int64(l.clock.Now()) < l.currentUntil.Load() }

// add starts listening if t is the first tier.
func (l *listener) add(base string, t tier) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.tiers) == 0 {
		echoes := l.fleet.prefix + "echo:" + rand.Text()
		go l.fleet.repeat(echoInterval, func(ctx context.Context) { l.listen(ctx, echoes) })
		go l.fleet.repeat(echoInterval, func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, echoLife)
			defer cancel()
			l.fleet.client.Publish(ctx, echoes, int64(l.clock.Now())) // a failure shows as a missing echo
		})
	}
	l.tiers[base] = append(l.tiers[base], t)
}

// listen returns when its subscription fails or falls silent.
func (l *listener) listen(ctx context.Context, echoes string) {
	subscription := l.fleet.client.Subscribe(ctx, l.channel, echoes)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { subscription.Close() })()
	defer l.currentUntil.Store(0)

	// Other processes' messages do not count as a sign of life: after a failover
	// they could come from a server that this one no longer uses.
	for lastEcho := l.clock.Now(); l.clock.Now()-lastEcho < resubscribeAfter; {
		received, err := subscription.ReceiveTimeout(ctx, resubscribeAfter)
		if err != nil {
			l.refusal.note(l.fleet, "cached results are not kept in the process, because it cannot hear of invalidations", err)
			return
		}
		switch m := received.(type) {
		case *redis.Subscription:
			l.clearAll() // messages were missed until now
		case *redis.Message:
			if m.Channel == l.channel {
				l.invalidate(m.Payload)
				continue
			}
			sent, _ := strconv.ParseInt(m.Payload, 10, 64)
			l.currentUntil.Store(sent + int64(echoLife))
			lastEcho = l.clock.Now()
		}
	}
}

func (l *listener) invalidate(redisKey string) {
	name, rest, _ := strings.Cut(strings.TrimPrefix(redisKey, l.fleet.prefix+"cache:"), ":")
	key, one := strings.CutPrefix(rest, ":")
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, t := range l.tiers[l.fleet.prefix+"cache:"+name+":"] {
		if one {
			t.remove(key)
		} else {
			t.clear()
		}
	}
}

func (l *listener) clearAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, tiers := range l.tiers {
		for _, t := range tiers {
			t.clear()
		}
	}
}
