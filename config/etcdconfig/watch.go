package etcdconfig

import (
	"context"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/fleetconfig"
)

// Watch applies the document to target, usually a *command.Registry, and
// returns. Until ctx ends it applies each later change; the settings then stay
// as they are. A key that does not exist gives no settings.
//
// If etcd is down, Watch returns nil within seconds, and applies the document when
// etcd is back. If the document is broken or etcd refuses the credentials, Watch
// fails and watches nothing. An outage, and any later problem, goes to target's
// Reject, once.
func Watch(ctx context.Context, target config.Target, c Config) error {
	k := c.key()
	if err := fleetconfig.Watch(ctx, k, config.FromEtcd, target); err != nil {
		k.cluster.close()
		return err
	}
	context.AfterFunc(ctx, func() { k.cluster.close() })
	return nil
}
