// Package etcdstore keeps durable jobs in etcd, for workers on many machines.
//
// Turn the cluster's compaction on (--auto-compaction-retention=10m): it is off
// by default, and without it the history of finished jobs fills the quota.
package etcdstore
