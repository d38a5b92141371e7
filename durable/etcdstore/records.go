package etcdstore

import (
	"context"
	"math"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"

	"google.golang.org/grpc"

	"github.com/resilient/resilient/durable"
)

// By default etcd allows a transaction 1.5 MiB and 128 operations, of which each
// nested one may use what the outer one leaves. A write takes up to three.
const (
	maxBytes  = 1 << 20
	maxNested = 120
	groupSize = 32
	maxGroups = 128 - 3*groupSize - 1
)

// transact makes each item an operation, sends those in as few transactions as
// fit, all at once, and gives each answer to got with its transaction's revision.
//
// Before 3.5.33 and 3.6.14, etcd checks its quota only for a transaction with a
// put at the top level, so one that stores anything gets such a put. The raw
// client also needs telling that an answer may be above 4 MiB.
func transact[T any](ctx context.Context, s *Store, items []T, most int,
	build func(T) (op *pb.RequestOp, size int), got func(T, *pb.ResponseOp, int64),
) error {
	var sends errgroup.Group
	send := func(items []T, ops []*pb.RequestOp) {
		sends.Go(func() error {
			if slices.ContainsFunc(ops, hasNestedPut) {
				ops = append(ops, put(s.quotaKey, nil))
			}
			answer, err := s.kv.Txn(ctx, &pb.TxnRequest{Success: ops}, grpc.MaxCallRecvMsgSize(math.MaxInt32))
			if err != nil {
				return clientv3.ContextError(ctx, err)
			}
			for i, item := range items {
				got(item, answer.Responses[i], answer.Header.Revision)
			}
			return nil
		})
	}
	var ops []*pb.RequestOp
	bytes := 0
	for i, item := range items {
		op, size := build(item)
		bytes += size
		if len(ops) == most || len(ops) > 0 && bytes > maxBytes {
			send(items[i-len(ops):i], ops)
			ops, bytes = nil, size
		}
		ops = append(ops, op)
	}
	if len(ops) > 0 {
		send(items[len(items)-len(ops):], ops)
	}
	return s.explain(sends.Wait())
}

func hasNestedPut(op *pb.RequestOp) bool {
	return slices.ContainsFunc(op.GetRequestTxn().GetSuccess(), func(op *pb.RequestOp) bool { return op.GetRequestPut() != nil })
}

// Get implements [durable.Store].
func (s *Store) Get(ctx context.Context, ids []string) ([]durable.Record, error) {
	records := make([]durable.Record, len(ids))
	return records, transact(ctx, s, indices(len(ids)), maxNested,
		func(i int) (*pb.RequestOp, int) { return get(key(s.records, ids[i])), len(s.records) + len(ids[i]) },
		func(i int, r *pb.ResponseOp, _ int64) { records[i] = recordOf(r) })
}

func indices(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// Commit implements [durable.Store].
//
// Writes go in groups that each succeed or fail as one, which costs etcd far less
// than a nested transaction for each. Those of a group that fails go again, alone.
func (s *Store) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	outcomes := make([]durable.Outcome, len(writes))
	build := func(group []int) (*pb.RequestOp, int) { return s.swap(writes, group) }
	got := func(group []int, r *pb.ResponseOp, revision int64) {
		if nested := r.GetResponseTxn(); nested.Succeeded {
			for _, i := range group {
				outcomes[i] = durable.Outcome{Applied: true, Record: durable.Record{Revision: revision}}
			}
		} else if len(group) == 1 {
			outcomes[group[0]].Record = recordOf(nested.Responses[0])
		}
	}
	var small []int
	var groups [][]int
	for i, w := range writes {
		if len(w.Data) > maxBytes/groupSize/2 {
			groups = append(groups, []int{i})
		} else {
			small = append(small, i)
		}
	}
	groups = slices.AppendSeq(groups, slices.Chunk(small, groupSize))
	if err := transact(ctx, s, groups, maxGroups, build, got); err != nil {
		return nil, err
	}
	var alone [][]int
	for _, group := range groups {
		if len(group) > 1 && !outcomes[group[0]].Applied {
			alone = slices.AppendSeq(alone, slices.Chunk(group, 1))
		}
	}
	return outcomes, transact(ctx, s, alone, maxNested, build, got)
}

// swap returns the nested transaction of a group of writes, and about its size.
// If it fails and is of one write, it reads the record.
func (s *Store) swap(writes []durable.Write, group []int) (op *pb.RequestOp, size int) {
	txn := &pb.TxnRequest{Compare: make([]*pb.Compare, 0, len(group)), Success: make([]*pb.RequestOp, 0, 3*len(group))}
	for _, i := range group {
		w := &writes[i]
		record := key(s.records, w.ID)
		txn.Compare = append(txn.Compare, &pb.Compare{
			Key: record, Target: pb.Compare_MOD, Result: pb.Compare_EQUAL, TargetUnion: &pb.Compare_ModRevision{ModRevision: w.Revision},
		})
		if w.Data == nil {
			txn.Success = append(txn.Success, remove(record))
		} else {
			txn.Success = append(txn.Success, put(record, w.Data))
		}
		if w.OldKey != w.Key && w.OldKey != "" {
			txn.Success = append(txn.Success, remove(key(s.index, w.OldKey)))
		}
		if w.OldKey != w.Key && w.Key != "" {
			txn.Success = append(txn.Success, put(key(s.index, w.Key), nil))
		}
		if len(group) == 1 {
			txn.Failure = []*pb.RequestOp{get(record)}
		}
		size += len(w.Data) + len(w.Key) + len(w.OldKey) + 5*len(record)
	}
	return &pb.RequestOp{Request: &pb.RequestOp_RequestTxn{RequestTxn: txn}}, size
}

// The operations are built as messages: the client's Op costs several copies of each.

func key(prefix, name string) []byte {
	return append(append(make([]byte, 0, len(prefix)+len(name)), prefix...), name...)
}

func get(key []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: key}}}
}

func put(key, value []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: value}}}
}

func remove(key []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: key}}}
}

func recordOf(r *pb.ResponseOp) durable.Record {
	if kvs := r.GetResponseRange().GetKvs(); len(kvs) > 0 {
		return durable.Record{Revision: kvs[0].ModRevision, Data: kvs[0].Value}
	}
	return durable.Record{}
}
