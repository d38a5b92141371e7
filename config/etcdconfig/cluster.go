package etcdconfig

import (
	"context"
	"errors"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/internal/etcd/etcdconn"
)

// cluster makes its client when that is first needed, since a client with a
// password cannot be made while etcd is down.
type cluster struct {
	config etcdconn.Config

	mu     sync.Mutex
	client *clientv3.Client
	closed bool
}

func (c *cluster) connect() (_ *clientv3.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, errors.New("etcd: the connection is closed")
	}
	if c.client == nil {
		c.client, err = etcdconn.New(c.config)
	}
	return c.client, err
}

// request gives send a deadline, and says which cluster an error came from.
func (c *cluster) request(ctx context.Context, send func(context.Context, *clientv3.Client) error) error {
	client, err := c.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	return etcdconn.Explain(client, send(ctx, client))
}

func (c *cluster) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.client == nil {
		return nil
	}
	return c.client.Close()
}
