package etcdstore

import (
	"context"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
)

// By default etcd allows a transaction 1.5 MiB and 128 operations, of which each
// nested one may use what the outer one leaves.
const (
	maxBytes  = 1 << 20
	maxWrites = 120
)

// split calls send, concurrently, for ranges of n items that each fit a transaction.
func (s *Store) split(n int, size func(i int) int, send func(first, end int) error) error {
	if n == 0 {
		return nil
	}
	parts := (n + maxWrites - 1) / maxWrites
	even := (n + parts - 1) / parts
	var group errgroup.Group
	for first := 0; first < n; {
		from, end := first, first+1
		for bytes := size(first); end < min(first+even, n); end++ {
			if bytes += size(end); bytes > maxBytes {
				break
			}
		}
		group.Go(func() error { return send(from, end) })
		first = end
	}
	return s.explain(group.Wait())
}

// Get implements [durable.Store].
func (s *Store) Get(ctx context.Context, ids []string) ([]durable.Record, error) {
	records := make([]durable.Record, len(ids))
	return records, s.split(len(ids), func(i int) int { return len(s.records) + len(ids[i]) }, func(first, end int) error {
		gets := make([]clientv3.Op, 0, end-first)
		for _, id := range ids[first:end] {
			gets = append(gets, clientv3.OpGet(s.records+id))
		}
		answer, err := s.client.Txn(ctx).Then(gets...).Commit()
		if err != nil {
			return err
		}
		for i, r := range answer.Responses {
			records[first+i] = recordOf(r)
		}
		return nil
	})
}

func recordOf(r *pb.ResponseOp) durable.Record {
	if kvs := r.GetResponseRange().GetKvs(); len(kvs) > 0 {
		return durable.Record{Revision: kvs[0].ModRevision, Data: kvs[0].Value}
	}
	return durable.Record{}
}

// Commit implements [durable.Store]. Each write is a nested transaction, so
// many share one commit and yet succeed or fail alone.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	outcomes := make([]durable.Outcome, len(writes))
	size := func(i int) int {
		w := writes[i]
		return len(w.Data) + len(w.Key) + len(w.OldKey) + 3*len(w.ID) + 5*len(s.records)
	}
	return outcomes, s.split(len(writes), size, func(first, end int) error {
		swaps := make([]clientv3.Op, 0, end-first)
		for _, w := range writes[first:end] {
			swaps = append(swaps, s.swap(w))
		}
		answer, err := s.client.Txn(ctx).Then(swaps...).Commit()
		if err != nil {
			return err
		}
		for i, r := range answer.Responses {
			if nested := r.GetResponseTxn(); nested.Succeeded {
				// Only the outer header has the revision.
				outcomes[first+i] = durable.Outcome{Applied: true, Record: durable.Record{Revision: answer.Header.Revision}}
			} else {
				outcomes[first+i].Record = recordOf(nested.Responses[0])
			}
		}
		return nil
	})
}

func (s *Store) swap(w durable.Write) clientv3.Op {
	key := s.records + w.ID
	then := make([]clientv3.Op, 0, 3)
	if w.Data == nil {
		then = append(then, clientv3.OpDelete(key))
	} else {
		then = append(then, clientv3.OpPut(key, string(w.Data)))
	}
	if w.OldKey != w.Key && w.OldKey != "" {
		then = append(then, clientv3.OpDelete(s.index+w.OldKey))
	}
	if w.OldKey != w.Key && w.Key != "" {
		then = append(then, clientv3.OpPut(s.index+w.Key, ""))
	}
	unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", w.Revision)
	return clientv3.OpTxn([]clientv3.Cmp{unchanged}, then, []clientv3.Op{clientv3.OpGet(key)})
}
