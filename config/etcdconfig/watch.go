package etcdconfig

import (
	"context"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/fleetdoc"
)

// Watch applies the document to target, usually a *command.Registry, and
// returns. Until ctx ends it applies each later change; the settings then stay
// as they are. A key that does not exist gives no settings.
//
// If etcd cannot be reached or the document is broken, Watch fails within
// seconds and watches nothing. Later, either goes to target's Reject, once.
func Watch(ctx context.Context, target config.Target, c Config) error {
	k, err := connect(c)
	if err != nil {
		return err
	}
	w, err := fleetdoc.NewWatcher(ctx, k, config.FromEtcd, target)
	if err != nil {
		k.client.Close()
		return err
	}
	go func() {
		defer k.client.Close()
		w.Follow(ctx)
	}()
	return nil
}
