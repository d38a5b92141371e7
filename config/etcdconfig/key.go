package etcdconfig

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/internal/ops/fleetdoc"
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

// key is the document's place in a cluster. It is a [fleetdoc.Store].
type key struct {
	client *clientv3.Client
	name   string
}

func connect(c Config) (key, error) {
	client, err := etcdconn.New(etcdconn.Config{
		URL: c.URL, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, TLS: c.TLS,
		Username: c.Username, Password: c.Password,
	})
	return key{client: client, name: cmp.Or(c.Key, DefaultKey)}, err
}

func (k key) String() string { return "etcd key " + k.name }

func (k key) Read(ctx context.Context) (fleetdoc.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	answer, err := k.client.Get(ctx, k.name)
	if err != nil {
		return fleetdoc.Version{}, etcdconn.Explain(k.client, err)
	}
	v := fleetdoc.Version{Revision: answer.Header.Revision}
	for _, kv := range answer.Kvs {
		v.Exists, v.Content, v.Modified = true, string(kv.Value), kv.ModRevision
	}
	return v, nil
}

func (k key) Replace(ctx context.Context, old fleetdoc.Version, content []byte) (stored bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	answer, err := k.client.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(k.name), "=", old.Modified)).
		Then(clientv3.OpPut(k.name, string(content))).
		Commit()
	if err != nil {
		return false, etcdconn.Explain(k.client, err)
	}
	return answer.Succeeded, nil
}

// A watch only wakes the reader. The key is read again after recheck in any
// case: a watch stays silent on a cluster that was restored to a lower revision.
const recheck = 5 * time.Second

func (k key) AwaitChange(ctx context.Context, v fleetdoc.Version) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), recheck)
	defer cancel()
	answer := <-k.client.Watch(ctx, k.name, clientv3.WithRev(v.Revision+1))
	if len(answer.Events) == 0 {
		_ = clock.Sleep(ctx, fleetdoc.Pause) // compacted, or the member has no leader
	}
}

func (k key) Vanished(_ context.Context, _, before, now fleetdoc.Version) error {
	if now.Revision > before.Modified { // a deletion raises the revision
		return nil
	}
	return fmt.Errorf("%v is gone, and etcd is back at revision %d, so it has lost its data: write the document again", k, now.Revision)
}
