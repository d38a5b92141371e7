package etcdstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
)

// DefaultPrefix begins every key of a store that is given no other.
const DefaultPrefix = "/resilient/jobs/"

// Config says how to reach a cluster. Only URL is required.
type Config struct {
	// URL lists the members as etcd://host:port,host:port. The port defaults to
	// 2379. TLS is used with etcds://, and whenever a TLS field is set.
	URL string
	// Prefix keeps this store's keys apart from others. Default [DefaultPrefix].
	Prefix string
	// CAFile holds the certificates to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile hold the client's certificate, if the cluster asks for one.
	CertFile, KeyFile string
	// TLS takes the place of the three files.
	TLS *tls.Config
	// Username and Password are for a cluster with authentication on. The user
	// needs to read and write the prefix.
	Username, Password string
}

// Store is a [durable.Store] in etcd.
type Store struct {
	client *clientv3.Client
	kv     pb.KVClient
	close  func() error
	// The prefixes of records by id, of the index, and of sessions.
	records, index, sessions string
	quotaKey                 []byte // see transact

	renewals chan renewalStream // those that are open and idle

	mu    sync.Mutex
	tally *tally
}

var _ durable.Store = (*Store)(nil)

// Open connects to a cluster, and fails within seconds if it cannot read the prefix.
func Open(ctx context.Context, c Config) (*Store, error) {
	client, err := etcdconn.New(etcdconn.Config{
		URL: c.URL, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, TLS: c.TLS,
		Username: c.Username, Password: c.Password,
	})
	if err != nil {
		return nil, err
	}
	prefix := strings.TrimSuffix(cmp.Or(c.Prefix, DefaultPrefix), "/")
	s := &Store{
		client: client, kv: clientv3.RetryKVClient(client), close: sync.OnceValue(client.Close),
		records: prefix + "/r/", index: prefix + "/x/", sessions: prefix + "/s/", quotaKey: []byte(prefix + "/q"),
		renewals: make(chan renewalStream, 4),
	}
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	if _, err := s.Sessions(ctx); err != nil {
		client.Close()
		return nil, err
	}
	return s, nil
}

// Close closes the connection.
func (s *Store) Close() error { return s.close() }

func (s *Store) explain(err error) error {
	if errors.Is(err, rpctypes.ErrNoSpace) {
		err = fmt.Errorf("%w: compact and defragment etcd, then disarm its alarm: %w", durable.ErrStoreFull, err)
	}
	return etcdconn.Explain(s.client, err)
}

// IDs implements [durable.Store].
func (s *Store) IDs(ctx context.Context, from string, limit int) ([]string, error) {
	return s.keys(ctx, s.records, from, clientv3.GetPrefixRangeEnd(s.records), limit)
}

// Scan implements [durable.Store].
func (s *Store) Scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	return s.keys(ctx, s.index, from, s.index+to, limit)
}

// keys returns the keys from prefix+from to end, without the prefix.
func (s *Store) keys(ctx context.Context, prefix, from, end string, limit int) ([]string, error) {
	answer, err := s.client.Get(ctx, prefix+from, clientv3.WithRange(end), clientv3.WithLimit(int64(limit)), clientv3.WithKeysOnly())
	if err != nil {
		return nil, s.explain(err)
	}
	keys := make([]string, len(answer.Kvs))
	for i, kv := range answer.Kvs {
		keys[i] = string(kv.Key[len(prefix):])
	}
	return keys, nil
}

// Count implements [durable.Store].
func (s *Store) Count(ctx context.Context, from, to string) (int, error) {
	answer, err := s.client.Get(ctx, s.index+from, clientv3.WithRange(s.index+to), clientv3.WithCountOnly())
	if err != nil {
		return 0, s.explain(err)
	}
	return int(answer.Count), nil
}
