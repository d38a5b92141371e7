package durable_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	goleak.VerifyTestMain(m)
}

type spec = durable.Spec[string, string]

var (
	errDown  = errors.New("down")
	errStore = errors.New("the store is away")
)

func every(d time.Duration, attempts int) *retrypolicy.Policy[string] {
	return retrypolicy.New[string]().Every(d).MaxAttempts(attempts)
}

func echo(_ context.Context, in string) (string, error) { return in, nil }

func failing(context.Context, string) (string, error) { return "", errDown }

func blocking(ctx context.Context, _ string) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

// succeedsAt fails each attempt before the nth.
func succeedsAt(n int) func(context.Context, string) (string, error) {
	return func(ctx context.Context, in string) (string, error) {
		if info, _ := durable.Current(ctx); info.Attempt < n {
			return "", errDown
		}
		return in, nil
	}
}

// bubble runs test in fake time, on an empty store.
func bubble(t *testing.T, test func(t *testing.T, store *durable.MemoryStore)) {
	synctest.Test(t, func(t *testing.T) { test(t, durable.NewMemoryStore()) })
}

// pass lets d pass, and all that it sets off happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// node is a queue with one kind, as one process would have it.
type node struct {
	*durable.Queue
	t    *testing.T
	kind *durable.Kind[string, string]
	link *link
	runs atomic.Int32 // calls of Spec.Run

	mu     sync.Mutex
	events []durable.Event
}

func newNode(t *testing.T, store durable.Store, options durable.Options, s spec) *node {
	t.Helper()
	n := &node{t: t, link: &link{Store: store}}
	var err error
	n.Queue, err = durable.New(n.link, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = n.Abort() })
	n.Subscribe(func(e durable.Event) {
		n.mu.Lock()
		defer n.mu.Unlock()
		n.events = append(n.events, e)
	})
	if s.Kind == "" {
		s.Kind = "test"
	}
	if run := s.Run; run != nil {
		s.Run = func(ctx context.Context, in string) (string, error) {
			n.runs.Add(1)
			return run(ctx, in)
		}
	}
	n.kind, err = durable.Register(n.Queue, s)
	require.NoError(t, err)
	return n
}

func plain(t *testing.T, store durable.Store, s spec) *node {
	t.Helper()
	return newNode(t, store, durable.Options{}, s)
}

// work starts Run. stop ends it and waits for it.
func (n *node) work() (stop func()) {
	ctx, cancel := context.WithCancel(n.t.Context())
	done := make(chan error, 1)
	go func() { done <- n.Run(ctx) }()
	synctest.Wait()
	return func() {
		cancel()
		require.NoError(n.t, <-done)
	}
}

type answer struct {
	durable.Result[string]
	err error
}

// start calls Do in the background.
func (n *node) start(ctx context.Context, id, in string) <-chan answer {
	done := make(chan answer, 1)
	go func() {
		result, err := n.kind.Do(ctx, id, in)
		done <- answer{result, err}
	}()
	synctest.Wait()
	return done
}

func (n *node) enqueue(ids ...string) {
	n.t.Helper()
	for _, id := range ids {
		require.NoError(n.t, n.kind.Enqueue(n.t.Context(), id, id))
	}
}

func (n *node) get(id string) durable.Job {
	n.t.Helper()
	job, err := n.Get(n.t.Context(), id)
	require.NoError(n.t, err)
	return job
}

func (n *node) ids(f durable.Filter) (ids []string) {
	n.t.Helper()
	for job, err := range n.List(n.t.Context(), f) {
		require.NoError(n.t, err)
		ids = append(ids, job.ID)
	}
	return ids
}

func (n *node) seen(kind durable.EventKind) []durable.Event {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.events), func(e durable.Event) bool { return e.Kind != kind })
}

// crash makes the node vanish, as far as the store can tell.
func (n *node) crash() {
	n.link.cut()
	require.Error(n.t, n.Abort())
}

// link is one node's way to the store, on which requests can fail.
type link struct {
	durable.Store
	fault atomic.Pointer[fault]
}

// fault decides the fate of a request. It may call send, or not.
type fault func(ctx context.Context, method string, send func() error) error

func (l *link) set(f fault) { l.fault.Store(&f) }
func (l *link) mend()       { l.fault.Store(nil) }
func (l *link) cut()        { l.set(func(context.Context, string, func() error) error { return errStore }) }

// on applies f to one method's requests.
func (l *link) on(only string, f func(ctx context.Context, send func() error) error) {
	l.set(func(ctx context.Context, method string, send func() error) error {
		if method != only {
			return send()
		}
		return f(ctx, send)
	})
}

func through[T any](ctx context.Context, l *link, method string, send func() (T, error)) (v T, err error) {
	f := l.fault.Load()
	if f == nil {
		return send()
	}
	var none T
	if err = (*f)(ctx, method, func() error { v, err = send(); return err }); err != nil {
		return none, err
	}
	return v, nil
}

func (l *link) Get(ctx context.Context, ids []string) ([]durable.Record, error) {
	return through(ctx, l, "Get", func() ([]durable.Record, error) { return l.Store.Get(ctx, ids) })
}

func (l *link) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	return through(ctx, l, "Commit", func() ([]durable.Outcome, error) { return l.Store.Commit(context.WithoutCancel(ctx), writes) })
}

func (l *link) Scan(ctx context.Context, from, to string, limit int) ([]string, error) {
	return through(ctx, l, "Scan", func() ([]string, error) { return l.Store.Scan(ctx, from, to, limit) })
}

func (l *link) Sessions(ctx context.Context) ([]string, error) {
	return through(ctx, l, "Sessions", func() ([]string, error) { return l.Store.Sessions(ctx) })
}

func (l *link) OpenSession(ctx context.Context, ttl time.Duration) (string, error) {
	return through(ctx, l, "OpenSession", func() (string, error) { return l.Store.OpenSession(ctx, ttl) })
}

func (l *link) RenewSession(ctx context.Context, id string) error {
	_, err := through(ctx, l, "RenewSession", func() (bool, error) { return true, l.Store.RenewSession(ctx, id) })
	return err
}

func (l *link) CloseSession(ctx context.Context, id string) error {
	_, err := through(ctx, l, "CloseSession", func() (bool, error) { return true, l.Store.CloseSession(ctx, id) })
	return err
}
