package etcdstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/storetest"
	"github.com/resilient/resilient/internal/etcdtest"
)

func config(cluster *etcdtest.Cluster, prefix string) etcdstore.Config {
	c := cluster.Config()
	return etcdstore.Config{
		URL: c.URL, Prefix: prefix, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
		Username: c.Username, Password: c.Password,
	}
}

func open(t *testing.T, c etcdstore.Config) *etcdstore.Store {
	t.Helper()
	store, err := etcdstore.Open(t.Context(), c)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestContractOverTLSWithAuthentication(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{TLS: true, Auth: true})
	storetest.Run(t, func(t *testing.T) durable.Store { return open(t, config(cluster, t.Name())) })
}
