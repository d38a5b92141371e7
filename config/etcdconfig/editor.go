package etcdconfig

import "github.com/resilient/resilient/config/fleetconfig"

// Editor is the config.Editor for a document in etcd. The list of changes is in the
// document's key with ".changes" after it.
type Editor struct {
	*fleetconfig.Editor
	cluster *cluster
}

// NewEditor returns an editor, which must be closed. It contacts the cluster
// only to log in.
func NewEditor(c Config) (*Editor, error) {
	k := c.key()
	if _, err := k.cluster.connect(); err != nil {
		return nil, err
	}
	return &Editor{fleetconfig.NewEditor(k, key{k.cluster, k.name + ".changes"}), k.cluster}, nil
}

// Close closes the connection.
func (e *Editor) Close() error { return e.cluster.close() }
