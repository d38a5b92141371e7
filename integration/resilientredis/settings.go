package resilientredis

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/fleetconfig"
	"github.com/resilient/resilient/internal/clock"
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
// If Redis is down, WatchSettings returns nil within seconds, and applies the
// document when Redis is back. If the document is broken or Redis refuses the
// credentials, it fails and watches nothing. An outage, and any later problem, goes
// to target's Reject, once, and the last good settings stay. They also stay if the
// key vanishes, and the process then writes its last good document back.
func (f *Fleet) WatchSettings(ctx context.Context, target config.Target) error {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(f.lifetime, cancel)
	context.AfterFunc(ctx, func() { unhook() })
	err := fleetconfig.Watch(ctx, f.document(), config.FromRedis, target)
	if err != nil {
		cancel()
	}
	return err
}

// Editor returns the editor of the fleet's settings document. The list of changes
// is in the key "settings:changes" after the prefix.
func (f *Fleet) Editor() config.Editor {
	return fleetconfig.NewEditor(f.document(), value{f, f.document().key + ":changes"})
}

// value is one key. It is a [fleetconfig.Value].
type value struct {
	fleet *Fleet
	key   string
}

// document is the settings document's key. It is a [fleetconfig.Store].
type document struct{ value }

func (f *Fleet) document() document { return document{value{f, f.prefix + "settings"}} }

func (v value) String() string { return "Redis key " + v.key }

func (v value) Read(ctx context.Context) (fleetconfig.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	content, err := v.fleet.client.Get(ctx, v.key).Result()
	if errors.Is(err, redis.Nil) {
		return fleetconfig.Version{}, nil
	}
	return fleetconfig.Version{Exists: true, Content: content}, v.fleet.explain(err)
}

var replaceScript = newScript(`
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[2])
return 1`)

func (v value) Replace(ctx context.Context, old fleetconfig.Version, content []byte) (stored bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stored, err := replaceScript.Run(ctx, v.fleet.client, []string{v.key}, old.Content, content).Bool()
	return stored, v.fleet.explain(err)
}

func (d document) Replace(ctx context.Context, old fleetconfig.Version, content []byte) (stored bool, _ error) {
	// If Redis has just lost the document, a new one with only this edit would
	// take every other setting from the fleet.
	if !old.Exists {
		if err := clock.Sleep(ctx, restoreTime); err != nil {
			return false, err
		}
	}
	return d.value.Replace(ctx, old, content)
}

func (document) IsOutage(err error) bool { return isOutage(err) }

func (d document) AwaitChange(ctx context.Context, _ fleetconfig.Version) {
	_ = clock.Sleep(ctx, settingsPoll)
}

// Vanished takes every absence for a loss, because Redis cannot tell a deletion
// from a flush, an eviction or an empty restart.
func (d document) Vanished(ctx context.Context, good, _, _ fleetconfig.Version) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := d.fleet.client.SetArgs(ctx, d.key, good.Content, redis.SetArgs{Mode: "NX"}).Err()
	if err != nil && !errors.Is(err, redis.Nil) {
		return fmt.Errorf("%v is gone, and the last good document could not be written back: %w", d, d.fleet.explain(err))
	}
	return fmt.Errorf("%v was gone, so the last good document was written back: to remove all settings, store {} there", d)
}
