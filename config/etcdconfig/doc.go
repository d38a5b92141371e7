// Package etcdconfig keeps the settings of a whole fleet in one etcd key.
//
// The key holds the same YAML or JSON document as a file of package fileconfig.
// Each process calls [Watch]. An [Editor], or "resilient set --etcd", changes
// single settings; concurrent edits lose nothing, and each reaches every
// process within a second. While etcd is away, or the document is broken, the
// last good settings stay in force.
package etcdconfig
