// Package etcdtest runs real etcd servers on loopback for tests. The server is
// built from the module tools/etcd and kept in Go's build cache.
package etcdtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/internal/testutil/child"
	"github.com/resilient/resilient/internal/testutil/ports"
)

// Options describe a cluster. The zero value is one open node.
type Options struct {
	Nodes int      // how many members; default 1
	TLS   bool     // serve TLS, and ask for a client certificate
	Auth  bool     // turn authentication on, with the user root
	Flags []string // further flags for each server
}

// Cluster is a running cluster. Its methods fail the test on an error, so call
// them from the test's goroutine.
type Cluster struct {
	tb     testing.TB
	config etcdconn.Config
	nodes  []*node
}

type node struct {
	address, dir string
	args         []string
	process      *os.Process // nil while it is down
	exited       chan struct{}
}

var binary = sync.OnceValues(func() (string, error) {
	// The run that links the server may name a temporary file; the next names the cached one.
	path, err := build()
	if _, gone := os.Stat(path); err == nil && gone != nil {
		return build()
	}
	return path, err
})

func build() (string, error) {
	dir, err := toolDir()
	if err != nil {
		return "", err
	}
	cmd := exec.Command("go", "tool", "-n", "go.etcd.io/etcd/server/v3")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOWORK=off")
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building etcd: %w: %s", err, problems.String())
	}
	return strings.TrimSpace(string(out)), nil
}

// toolDir looks for tools/etcd above the test's directory. It cannot start from
// this file, which is in the module cache when go.work is off.
func toolDir() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		tool := filepath.Join(dir, "tools", "etcd")
		if _, err := os.Stat(tool); err == nil {
			return tool, nil
		}
	}
	return "", errors.New("building etcd: tools/etcd is not above the working directory")
}

// Start returns a cluster that is ready for requests. It ends with the test.
func Start(tb testing.TB, o Options) *Cluster {
	tb.Helper()
	c, dir := &Cluster{tb: tb}, tb.TempDir()
	n, scheme := max(o.Nodes, 1), "http://"
	flags := []string{"--log-level=warn", "--heartbeat-interval=50", "--election-timeout=500"}
	if o.TLS {
		scheme = "https://"
		cert, key := certificate(tb, dir)
		c.config.CAFile, c.config.CertFile, c.config.KeyFile = cert, cert, key
		flags = append(flags, "--cert-file="+cert, "--key-file="+key, "--trusted-ca-file="+cert, "--client-cert-auth")
	}
	if o.Auth {
		flags = append(flags, "--bcrypt-cost=4")
	}
	var addresses, members []string
	for range 2 * n {
		addresses = append(addresses, ports.Address(tb))
	}
	for i := range n {
		members = append(members, fmt.Sprintf("n%d=http://%s", i, addresses[n+i]))
	}
	c.config.URL = "etcd://" + strings.Join(addresses[:n], ",")
	for i := range n {
		name := fmt.Sprint("n", i)
		data := filepath.Join(dir, name)
		args := append([]string{
			"--name=" + name, "--data-dir=" + data,
			"--listen-client-urls=" + scheme + addresses[i], "--advertise-client-urls=" + scheme + addresses[i],
			"--listen-peer-urls=http://" + addresses[n+i], "--initial-advertise-peer-urls=http://" + addresses[n+i],
			"--initial-cluster=" + strings.Join(members, ","),
		}, flags...)
		c.nodes = append(c.nodes, &node{address: addresses[i], dir: data, args: append(args, o.Flags...)})
		tb.Cleanup(func() { c.Kill(i) })
		c.Restart(i)
	}
	c.WaitReady()
	if o.Auth {
		c.enableAuth()
	}
	return c
}

func (c *Cluster) enableAuth() {
	const user, password = "root", "test-password"
	client, ctx := c.Client(), c.tb.Context()
	_, err := client.UserAdd(ctx, user, password)
	require.NoError(c.tb, err)
	_, err = client.UserGrantRole(ctx, user, "root")
	require.NoError(c.tb, err)
	_, err = client.AuthEnable(ctx)
	require.NoError(c.tb, err)
	c.config.Username, c.config.Password = user, password
}

// URL returns the cluster's address, as etcd://host:port,host:port.
func (c *Cluster) URL() string { return c.config.URL }

// Config returns the address with the TLS files and credentials that it needs.
func (c *Cluster) Config() etcdconn.Config { return c.config }

// Client returns a new client, which is closed with the test.
func (c *Cluster) Client() *clientv3.Client {
	c.tb.Helper()
	client, err := Dial(c.tb.Context(), c.config)
	require.NoError(c.tb, err)
	c.tb.Cleanup(func() { client.Close() })
	return client
}

// Dial is [etcdconn.New], followed by a check that the cluster answers.
func Dial(ctx context.Context, c etcdconn.Config) (*clientv3.Client, error) {
	client, err := etcdconn.New(c)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, etcdconn.Timeout)
	defer cancel()
	if _, err := client.MemberList(ctx); err != nil {
		client.Close()
		return nil, etcdconn.Explain(client, err)
	}
	return client, nil
}

// Stop shuts node i down cleanly and waits for it.
func (c *Cluster) Stop(i int) { c.nodes[i].end(syscall.SIGTERM) }

// Kill ends node i with SIGKILL and waits for it.
func (c *Cluster) Kill(i int) { c.nodes[i].end(os.Kill) }

func (n *node) end(signal os.Signal) {
	if n.process == nil {
		return
	}
	if n.process.Signal(signal) != nil {
		_ = n.process.Kill() // it has ended already, or the system has no such signal
	}
	<-n.exited
	n.process = nil
}

// Signal sends node i a signal, such as SIGSTOP or SIGCONT.
func (c *Cluster) Signal(i int, signal os.Signal) {
	c.tb.Helper()
	require.NoError(c.tb, c.nodes[i].process.Signal(signal))
}

// Wipe kills node i and deletes its data, so that it restarts empty and at revision 1.
func (c *Cluster) Wipe(i int) {
	c.tb.Helper()
	c.Kill(i)
	require.NoError(c.tb, os.RemoveAll(c.nodes[i].dir))
}

// Restart kills node i if it runs, and starts it on the same ports and data.
// It does not wait for it: see [Cluster.WaitReady].
func (c *Cluster) Restart(i int) {
	c.tb.Helper()
	c.Kill(i)
	n := c.nodes[i]
	path, err := binary()
	require.NoError(c.tb, err)
	log, err := os.Create(n.dir + ".log")
	require.NoError(c.tb, err)
	defer log.Close()
	cmd := exec.Command(path, n.args...)
	cmd.Stdout, cmd.Stderr = log, log
	child.DieWithParent(cmd)
	require.NoError(c.tb, cmd.Start())
	exited := make(chan struct{})
	n.process, n.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ending by a signal is the rule here
	}()
}

// WaitReady waits until each running node serves reads through a leader.
func (c *Cluster) WaitReady() {
	c.tb.Helper()
	for _, n := range c.nodes {
		if n.process != nil {
			c.await("a read", func() error {
				return c.ask(n, func(ctx context.Context, client *clientv3.Client) error {
					_, err := client.Get(ctx, "ready")
					return err
				})
			})
		}
	}
}

// Leader waits for a running node to be the leader, and returns its number.
func (c *Cluster) Leader() (leader int) {
	c.tb.Helper()
	c.await("a leader", func() (err error) {
		for i, n := range c.nodes {
			if n.process == nil {
				continue
			}
			err = c.ask(n, func(ctx context.Context, client *clientv3.Client) error {
				status, err := client.Status(ctx, n.address)
				if err == nil && status.Leader != status.Header.MemberId {
					return fmt.Errorf("node %d is a follower", i)
				}
				return err
			})
			if err == nil {
				leader = i
				break
			}
		}
		return err
	})
	return leader
}

// ask runs a request against one node alone.
func (c *Cluster) ask(n *node, request func(context.Context, *clientv3.Client) error) error {
	config := c.config
	config.URL = "etcd://" + n.address
	client, err := etcdconn.New(config)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	return request(ctx, client)
}

func (c *Cluster) await(what string, try func() error) {
	c.tb.Helper()
	deadline := time.Now().Add(time.Minute)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			for _, n := range c.nodes {
				log, _ := os.ReadFile(n.dir + ".log")
				c.tb.Logf("etcd at %s:\n%s", n.address, log[max(len(log)-2000, 0):])
			}
			c.tb.Fatalf("etcd: waited a minute for %s: %v", what, err)
		}
		time.Sleep(20 * time.Millisecond)
	}
}
