package redistest

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// StartReplica starts a read-only replica of s, and waits until it has caught up.
func (s *Server) StartReplica() *Server {
	replica := s.product.Start(s.tb, "replicaof 127.0.0.1 "+s.port)
	replica.Await("master_link_status:up", "INFO", "replication")
	return replica
}

// Promote makes the replica s a primary, and the old primary its replica.
func (s *Server) Promote(old *Server) {
	require.Equal(s.tb, "OK", s.Do("REPLICAOF", "NO", "ONE"))
	require.Equal(s.tb, "OK", old.Do("REPLICAOF", "127.0.0.1", s.port))
	old.Await("master_link_status:up", "INFO", "replication")
}

// Sentinel is a primary and its replica, watched by one sentinel.
type Sentinel struct {
	URL              string
	Primary, Replica *Server
}

// StartSentinel starts the three servers. Killing the primary promotes the replica.
func (p Product) StartSentinel(tb testing.TB) Sentinel {
	primary := p.Start(tb)
	replica := primary.StartReplica()
	sentinel := p.start(tb, []string{"--sentinel"}, []string{
		"sentinel monitor main 127.0.0.1 " + primary.port + " 1",
		"sentinel down-after-milliseconds main 2000",
		"sentinel failover-timeout main 5000",
	})
	sentinel.Await(`master-link-status\sok`, "SENTINEL", "REPLICAS", "main")
	return Sentinel{URL: sentinel.URL + "?master_name=main", Primary: primary, Replica: replica}
}

// Cluster is three primaries.
type Cluster struct {
	URL   string
	Nodes []*Server
}

// StartCluster starts the nodes, and waits until each knows who serves every slot.
func (p Product) StartCluster(tb testing.TB) Cluster {
	const nodes, slots = 3, 16384
	var c Cluster
	for i := range nodes {
		node := p.start(tb, nil, []string{`save ""`, "cluster-enabled yes", "cluster-announce-ip 127.0.0.1"})
		assign := []string{"CLUSTER", "ADDSLOTS"}
		for slot := i * slots / nodes; slot < (i+1)*slots/nodes; slot++ {
			assign = append(assign, strconv.Itoa(slot))
		}
		require.Equal(tb, "OK", node.Do(assign...))
		for _, earlier := range c.Nodes {
			require.Equal(tb, "OK", earlier.Do("CLUSTER", "MEET", "127.0.0.1", node.port))
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, node := range c.Nodes {
		node.Await("cluster_state:ok", "CLUSTER", "INFO")
	}
	c.URL = c.Nodes[0].URL + "?cluster=true"
	return c
}
