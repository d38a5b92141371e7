package etcdconn_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

func TestAddresses(t *testing.T) {
	client, err := etcdconn.New(etcdconn.Config{URL: "etcd://127.0.0.1:1, localhost,[::1]/"})
	require.NoError(t, err)
	defer client.Close()
	require.Equal(t, []string{"127.0.0.1:1", "localhost:2379", "[::1]:2379"}, client.Endpoints())
}

func TestBadConfigurationIsNamed(t *testing.T) {
	const url = "etcd://127.0.0.1:1"
	for want, c := range map[string]etcdconn.Config{
		"must begin with":      {URL: "http://127.0.0.1:1"},
		`"" is not`:            {URL: "etcd://"},
		`"localhost:x" is not`: {URL: "etcd://localhost:x"},
		`"localhost/a" is not`: {URL: "etcd://localhost/a"},
		"takes no user name":   {URL: "etcd://root:hunter2@127.0.0.1:1"},
		"both a user name":     {URL: url, Password: "hunter2"},
		"and its key":          {URL: url, CertFile: "a.pem"},
		"missing.pem":          {URL: url, CAFile: "missing.pem"},
	} {
		_, err := etcdconn.New(c)
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTLSAndAuthentication(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{TLS: true, Auth: true})
	_, err := cluster.Client().Put(t.Context(), "k", "v")
	require.NoError(t, err)

	wrong := cluster.Config()
	wrong.Password = "hunter2"
	_, err = etcdtest.Dial(t.Context(), wrong)
	require.ErrorContains(t, err, "authentication failed")

	untrusted := cluster.Config()
	untrusted.CAFile = ""
	_, err = etcdtest.Dial(t.Context(), untrusted)
	require.ErrorContains(t, err, "certificate")
}

func TestOutageIsExplainedAndOutlived(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{})
	client := cluster.Client()
	_, err := client.Put(t.Context(), "k", "v")
	require.NoError(t, err)

	cluster.Kill(0)
	_, err = etcdtest.Dial(t.Context(), cluster.Config())
	require.ErrorContains(t, err, "etcd at 127.0.0.1:")
	require.ErrorContains(t, err, "refused")

	cluster.Restart(0)
	cluster.WaitReady()
	got, err := client.Get(t.Context(), "k")
	require.NoError(t, err)
	require.Equal(t, "v", string(got.Kvs[0].Value))
}

func TestClusterOutlivesItsLeader(t *testing.T) {
	t.Parallel()
	cluster := etcdtest.Start(t, etcdtest.Options{Nodes: 3})
	first := cluster.Leader()
	cluster.Kill(first)
	require.NotEqual(t, first, cluster.Leader())
	cluster.WaitReady()
	_, err := cluster.Client().Put(t.Context(), "k", "v")
	require.NoError(t, err)
}
