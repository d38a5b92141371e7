// Package etcdconn turns an etcd address and its credentials into a client,
// the same way for the job store, the settings source and the tool.
package etcdconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Timeout is how long a request to etcd should be given.
const Timeout = 5 * time.Second

// Config says how to reach a cluster.
type Config struct {
	// URL lists the members as etcd://host:port,host:port. The port defaults to
	// 2379. TLS is used with etcds://, and whenever a TLS field is set.
	URL string
	// CAFile holds the certificates to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile hold the client's certificate, if the cluster asks for one.
	CertFile, KeyFile string
	// TLS takes the place of the three files.
	TLS *tls.Config
	// Username and Password are for a cluster with authentication on.
	Username, Password string
}

// IsURL reports whether s is meant as the address of a cluster.
func IsURL(s string) bool {
	return strings.HasPrefix(s, "etcd://") || strings.HasPrefix(s, "etcds://")
}

// New returns a client, and contacts the cluster only to log in. While no
// member can be reached its requests fail within a second and say why; watches
// wait. A member that hangs is noticed only by a deadline, so give each request one.
func New(c Config) (*clientv3.Client, error) {
	endpoints, err := c.endpoints()
	if err != nil {
		return nil, err
	}
	secure, err := c.tls()
	if err != nil {
		return nil, err
	}
	if (c.Username == "") != (c.Password == "") {
		return nil, errors.New("etcd: give both a user name and a password, or neither")
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		TLS:                  secure,
		Username:             c.Username,
		Password:             c.Password,
		Logger:               zap.NewNop(),
		DialTimeout:          Timeout,
		DialKeepAliveTime:    10 * time.Second, // the least that gRPC allows
		DialKeepAliveTimeout: 3 * time.Second,
		MaxUnaryRetries:      20,
		DialOptions: []grpc.DialOption{
			grpc.WithChainUnaryInterceptor(failFast),
			// By default gRPC would wait up to two minutes before it noticed the end of an outage.
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 400 * time.Millisecond},
				MinConnectTimeout: Timeout,
			}),
		},
	})
	if err != nil {
		return nil, explain(endpoints, err)
	}
	return client, nil
}

// Explain adds the cluster's address to an error from client. Nil stays nil.
func Explain(client *clientv3.Client, err error) error {
	if err == nil {
		return nil
	}
	return explain(client.Endpoints(), err)
}

func explain(endpoints []string, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("no answer in time: %w", err)
	}
	return fmt.Errorf("etcd at %s: %w", strings.Join(endpoints, ","), err)
}

// IsOutage reports whether an error may pass by itself, as when no member is up
// or the cluster has no leader.
func IsOutage(err error) bool {
	code := status.Code(err)
	if answer, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = answer.Code()
	}
	// gRPC gives a failed handshake the same code as a member that is down, and only its text.
	return code == codes.Unavailable && !strings.Contains(err.Error(), "tls: ") ||
		code == codes.DeadlineExceeded || errors.Is(err, context.DeadlineExceeded)
}

// failFast undoes the client's default, which is to wait for a connection
// until the deadline and then drop the reason why there was none.
func failFast(ctx context.Context, method string, req, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return invoke(ctx, method, req, reply, cc, append(opts[:len(opts):len(opts)], grpc.WaitForReady(false))...)
}

// endpoints quotes no more of the URL than one member: the rest may hold a password.
func (c Config) endpoints() ([]string, error) {
	const form = "write etcd://host:port,host:port"
	switch {
	case !IsURL(c.URL):
		return nil, errors.New("etcd: the address must begin with etcd:// or etcds://: " + form)
	case strings.ContainsAny(c.URL, "@?"):
		return nil, errors.New("etcd: the address takes no user name, password or query: give credentials apart from it")
	}
	_, members, _ := strings.Cut(strings.TrimSuffix(c.URL, "/"), "://")
	var endpoints []string
	for member := range strings.SplitSeq(members, ",") {
		member = strings.TrimSpace(member)
		address := member
		if !strings.Contains(member, ":") || strings.HasSuffix(member, "]") {
			address += ":2379"
		}
		host, port, err := net.SplitHostPort(address)
		if n, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || n == 0 || host == "" || strings.ContainsAny(host, "/ ") {
			return nil, fmt.Errorf("etcd: %q is not a member's address: %s", member, form)
		}
		endpoints = append(endpoints, address)
	}
	return endpoints, nil
}

func (c Config) tls() (*tls.Config, error) {
	files := c.CAFile != "" || c.CertFile != "" || c.KeyFile != ""
	switch {
	case c.TLS != nil && files:
		return nil, errors.New("etcd: give a TLS configuration or certificate files, not both")
	case (c.CertFile == "") != (c.KeyFile == ""):
		return nil, errors.New("etcd: give both a client certificate and its key, or neither")
	case c.TLS != nil || !files && !strings.HasPrefix(c.URL, "etcds://"):
		return c.TLS, nil
	}
	secure, err := transport.TLSInfo{TrustedCAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile}.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("etcd: reading the TLS files: %w", err)
	}
	return secure, nil
}
