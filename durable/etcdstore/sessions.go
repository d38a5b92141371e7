package etcdstore

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strconv"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/resilient/resilient/durable"
)

// OpenSession implements [durable.Store]. A session is a lease, with a key that ends with it.
func (s *Store) OpenSession(ctx context.Context, ttl time.Duration) (string, error) {
	lease, err := s.client.Grant(ctx, int64((ttl+time.Second-1)/time.Second))
	if err != nil {
		return "", s.explain(err)
	}
	id := strconv.FormatInt(int64(lease.ID), 16)
	_, err = s.client.Put(ctx, s.sessions+id, "", clientv3.WithLease(lease.ID))
	return id, s.explain(err)
}

// RenewSession implements [durable.Store]. It keeps its stream for the next
// renewal, because the client logs in again for each stream that it opens.
func (s *Store) RenewSession(ctx context.Context, id string) error {
	select {
	case kept := <-s.renewals:
		err := s.renew(ctx, kept, id)
		if err == nil || errors.Is(err, durable.ErrSessionLost) || ctx.Err() != nil {
			return err
		}
		// The stream's member has gone, or its token has expired.
	default:
	}
	return s.renew(ctx, s.newRenewalStream(), id)
}

// renewalStream carries one renewal at a time.
type renewalStream struct {
	open  func() (pb.Lease_LeaseKeepAliveClient, error)
	close context.CancelFunc
}

func (s *Store) newRenewalStream() renewalStream {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(s.client.Ctx()))
	return renewalStream{close: cancel, open: sync.OnceValues(func() (pb.Lease_LeaseKeepAliveClient, error) {
		return pb.NewLeaseClient(s.client.ActiveConnection()).LeaseKeepAlive(ctx)
	})}
}

// renew makes one renewal on r, and keeps r if it is still good.
func (s *Store) renew(ctx context.Context, r renewalStream, id string) error {
	detach := context.AfterFunc(ctx, r.close)
	answer, err := r.exchange(&pb.LeaseKeepAliveRequest{ID: int64(leaseOf(id))})
	detach()
	if err != nil {
		r.close()
		return s.explain(cmp.Or(ctx.Err(), clientv3.ContextError(ctx, err)))
	}
	select {
	case s.renewals <- r:
	default:
		r.close()
	}
	if answer.TTL <= 0 {
		return durable.ErrSessionLost
	}
	return nil
}

func (r renewalStream) exchange(request *pb.LeaseKeepAliveRequest) (*pb.LeaseKeepAliveResponse, error) {
	stream, err := r.open()
	if err != nil {
		return nil, err
	}
	// After io.EOF, Recv returns the reason.
	if err := stream.Send(request); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return stream.Recv()
}

// CloseSession implements [durable.Store].
func (s *Store) CloseSession(ctx context.Context, id string) error {
	_, err := s.client.Revoke(ctx, leaseOf(id))
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return nil
	}
	return s.explain(err)
}

// leaseOf returns no lease, which etcd does not find, for what is no session's id.
func leaseOf(id string) clientv3.LeaseID {
	n, _ := strconv.ParseInt(id, 16, 64)
	return clientv3.LeaseID(n)
}

// Sessions implements [durable.Store].
func (s *Store) Sessions(ctx context.Context) ([]string, error) {
	return s.keys(ctx, s.sessions, "", clientv3.GetPrefixRangeEnd(s.sessions), 0)
}
