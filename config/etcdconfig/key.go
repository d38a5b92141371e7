package etcdconfig

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/config/fleetconfig"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
)

// DefaultKey holds the document unless [Config] names another.
const DefaultKey = "/resilient/settings"

// Config says where the document is. Only URL is required.
type Config struct {
	// URL lists the members as etcd://host:port,host:port. The port defaults to
	// 2379. TLS is used with etcds://, and whenever a TLS field is set.
	URL string
	// Key holds the document; give each service its own. Default [DefaultKey].
	Key string
	// CAFile holds the certificates to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile hold the client's certificate, if the cluster asks for one.
	CertFile, KeyFile string
	// TLS takes the place of the three files.
	TLS *tls.Config
	// Username and Password are for a cluster with authentication on. To watch,
	// the user needs only to read the key.
	Username, Password string
}

// key is a place in a cluster. It is a [fleetconfig.Store].
type key struct {
	cluster *cluster
	name    string
}

func (c Config) key() key {
	return key{name: cmp.Or(c.Key, DefaultKey), cluster: &cluster{config: etcdconn.Config{
		URL: c.URL, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, TLS: c.TLS,
		Username: c.Username, Password: c.Password,
	}}}
}

func (k key) String() string { return "etcd key " + k.name }

func (k key) Read(ctx context.Context) (v fleetconfig.Version, _ error) {
	err := k.cluster.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		answer, err := client.Get(ctx, k.name)
		if err != nil {
			return err
		}
		v.Revision = answer.Header.Revision
		for _, kv := range answer.Kvs {
			v.Exists, v.Content, v.Modified = true, string(kv.Value), kv.ModRevision
		}
		return nil
	})
	return v, err
}

func (k key) Replace(ctx context.Context, old fleetconfig.Version, content []byte) (stored bool, _ error) {
	err := k.cluster.request(ctx, func(ctx context.Context, client *clientv3.Client) error {
		answer, err := client.Txn(ctx).
			If(clientv3.Compare(clientv3.ModRevision(k.name), "=", old.Modified)).
			Then(clientv3.OpPut(k.name, string(content))).
			Commit()
		stored = err == nil && answer.Succeeded
		return err
	})
	return stored, err
}

func (key) IsOutage(err error) bool { return etcdconn.IsOutage(err) }

const (
	// A watch only wakes the reader. The key is read again after recheck in any
	// case: a watch stays silent on a cluster that was restored to a lower revision.
	recheck = 5 * time.Second
	// rewatch is the pause after a watch that was compacted, or whose member has no leader.
	rewatch = 250 * time.Millisecond
)

func (k key) AwaitChange(ctx context.Context, v fleetconfig.Version) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), recheck)
	defer cancel()
	client, err := k.cluster.connect()
	if err != nil || len((<-client.Watch(ctx, k.name, clientv3.WithRev(v.Revision+1))).Events) == 0 {
		_ = clock.Sleep(ctx, rewatch)
	}
}

func (k key) Vanished(_ context.Context, _, before, now fleetconfig.Version) error {
	if now.Revision > before.Modified { // a deletion raises the revision
		return nil
	}
	return fmt.Errorf("%v is gone, and etcd is back at revision %d, so it has lost its data: write the document again", k, now.Revision)
}
