package resilientredis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/ops/fleetdoc"
)

const (
	// The document is polled, since a message can be lost and a plain SET sends none.
	settingsPoll = 400 * time.Millisecond
	// restoreTime is how long watchers need to find a restarted server and write
	// the document back. go-redis redials once a second.
	restoreTime = 2 * time.Second
)

// WatchSettings applies the fleet's settings document to target, usually a
// *command.Registry, and returns. Until ctx ends or f is closed, it applies each
// later change within a second. The document is the same YAML or JSON as a file
// of package fileconfig, in the key "settings" after the prefix.
//
// If Redis cannot be reached or the document is broken, WatchSettings fails
// within seconds and watches nothing. Later, either goes to target's Reject,
// once, and the last good settings stay. They also stay if the key vanishes, and
// the process then writes its last good document back.
func (f *Fleet) WatchSettings(ctx context.Context, target config.Target) error {
	w, err := fleetdoc.NewWatcher(ctx, f.document(), config.FromRedis, target)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(f.lifetime, cancel)
	go func() {
		defer cancel()
		defer unhook()
		w.Follow(ctx)
	}()
	return nil
}

// Editor returns the editor of the fleet's settings document.
func (f *Fleet) Editor() config.Editor { return fleetdoc.Editor{Store: f.document()} }

// document is the settings document's place in Redis. It is a [fleetdoc.Store].
type document struct {
	fleet *Fleet
	key   string
}

func (f *Fleet) document() document { return document{fleet: f, key: f.prefix + "settings"} }

func (d document) String() string { return "Redis key " + d.key }

func (d document) Read(ctx context.Context) (fleetdoc.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	content, err := d.fleet.client.Get(ctx, d.key).Result()
	if errors.Is(err, redis.Nil) {
		return fleetdoc.Version{}, nil
	}
	return fleetdoc.Version{Exists: true, Content: content}, d.fleet.explain(err)
}

var replaceScript = redis.NewScript(`
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1`)

func (d document) Replace(ctx context.Context, old fleetdoc.Version, content []byte) (stored bool, _ error) {
	// If Redis has just lost the document, a new one with only this edit would
	// take every other setting from the fleet.
	if !old.Exists {
		if err := clock.Sleep(ctx, restoreTime); err != nil {
			return false, err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := replaceScript.Run(ctx, d.fleet.client, []string{d.key}, old.Content, content).Bool()
	return stored, d.fleet.explain(err)
}

func (d document) AwaitChange(ctx context.Context, _ fleetdoc.Version) {
	_ = clock.Sleep(ctx, settingsPoll)
}

// Vanished takes every absence for a loss, because Redis cannot tell a deletion
// from a flush, an eviction or an empty restart.
func (d document) Vanished(ctx context.Context, good, _, _ fleetdoc.Version) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := d.fleet.client.SetArgs(ctx, d.key, good.Content, redis.SetArgs{Mode: "NX"}).Err()
	if err != nil && !errors.Is(err, redis.Nil) {
		return fmt.Errorf("%v is gone, and the last good document could not be written back: %w", d, d.fleet.explain(err))
	}
	return fmt.Errorf("%v was gone, so the last good document was written back: to remove all settings, store {} there", d)
}
