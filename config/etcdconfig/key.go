package etcdconfig

import (
	"cmp"
	"context"
	"crypto/tls"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/internal/ops/settingsdoc"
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

// key is the document's place in a cluster.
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

// version is what one read of the key found.
type version struct {
	content  string
	modified int64 // the revision of the key's last write; 0 if there is no key
	revision int64 // the cluster's
}

func (k key) read(ctx context.Context) (version, error) {
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	answer, err := k.client.Get(ctx, k.name)
	if err != nil {
		return version{}, etcdconn.Explain(k.client, err)
	}
	v := version{revision: answer.Header.Revision}
	for _, kv := range answer.Kvs {
		v.content, v.modified = string(kv.Value), kv.ModRevision
	}
	return v, nil
}

func (k key) parse(v version) (config.Document, error) {
	if v.modified == 0 {
		return config.Document{}, nil
	}
	return settingsdoc.Parse(k.String(), []byte(v.content))
}
