//go:build unix

package crashtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
	"github.com/resilient/resilient/retrypolicy"
)

// The test binary becomes a worker when this variable holds a setup.
const setupVariable = "CRASHTEST_WORKER"

func TestMain(m *testing.M) {
	if text := os.Getenv(setupVariable); text != "" {
		if err := work(text); err != nil {
			log.Fatal(err)
		}
		return
	}
	slog.SetDefault(slog.New(slog.DiscardHandler))
	os.Exit(m.Run())
}

// setup describes a worker process.
type setup struct {
	Name, Store, Journal string
	Kind                 string
	Options              durable.Options
	// Hold keeps each attempt from ending until the file Journal+".go" exists.
	Hold bool
	// FailOnce has a spell of failing reads, from the first that recovery makes.
	FailOnce bool
	// LoseAnswers times out every other commit after making it.
	LoseAnswers bool
}

// input tells the handler what to do.
type input struct {
	Attempts int           // the policy's limit
	Failures int           // how many attempts fail
	Takes    time.Duration // each of them
	Deadly   bool          // it kills the process
}

// entry is a line of the journal, in which workers note what they really did.
type entry struct {
	What       string // "run", or the kind of an event
	Worker, ID string
	Attempt    int
	Token      int64
	Time       time.Time
}

type closableStore interface {
	durable.Store
	io.Closer
}

func openStore(ctx context.Context, address string) (closableStore, error) {
	if etcdconn.IsURL(address) {
		return etcdstore.Open(ctx, etcdstore.Config{URL: address})
	}
	if strings.HasPrefix(address, "postgres://") {
		return pgstore.Open(ctx, pgstore.Config{URL: address})
	}
	return sqlitestore.Open(ctx, address)
}

func work(text string) error {
	var s setup
	if err := json.Unmarshal([]byte(text), &s); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	journal, err := os.OpenFile(s.Journal, os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	note := func(e entry) {
		e.Worker, e.Time = s.Name, time.Now()
		line, _ := json.Marshal(e)
		// A write that SIGKILL cuts short must not spoil the next line.
		if _, err := fmt.Fprintf(journal, "\n%s\n", line); err != nil {
			log.Fatal(err)
		}
	}
	store, err := retrypolicy.New[closableStore]().Forever().Every(100*time.Millisecond).
		Get(ctx, func() (closableStore, error) { return openStore(ctx, s.Store) })
	if ctx.Err() != nil {
		return nil //nolint:nilerr // it was stopped before it began
	}
	if err != nil {
		return err
	}
	defer store.Close()
	var used durable.Store = store
	if s.FailOnce || s.LoseAnswers { // the wrapper hides a store's optional methods
		used = &unreliable{Store: store, setup: s}
	}
	queue, err := durable.New(used, s.Options)
	if err != nil {
		return err
	}
	defer queue.Close()
	queue.Subscribe(func(e durable.Event) { note(entry{What: string(e.Kind), ID: e.ID, Attempt: e.Attempt}) },
		durable.JobSucceeded, durable.JobFailed, durable.Fenced, durable.TakenOver, durable.StoreFailed)
	if _, err := durable.Register(queue, s.spec(note)); err != nil {
		return err
	}
	note(entry{What: "ready"})
	return queue.Run(ctx)
}

// spec's jobs return the token of the attempt that succeeded.
func (s setup) spec(note func(entry)) durable.Spec[input, int64] {
	return durable.Spec[input, int64]{
		Kind: s.Kind,
		PolicyFor: func(in input, _ string) *retrypolicy.Policy[int64] {
			return retrypolicy.New[int64]().MaxAttempts(in.Attempts).Delay(20 * time.Millisecond).MaxDelay(200 * time.Millisecond)
		},
		Run: func(ctx context.Context, in input) (int64, error) {
			info, _ := durable.Current(ctx)
			note(entry{What: "run", ID: info.ID, Attempt: info.Attempt, Token: info.Token})
			if in.Deadly {
				_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
				select {}
			}
			for _, err := os.Stat(s.Journal + ".go"); s.Hold && err != nil; _, err = os.Stat(s.Journal + ".go") {
				time.Sleep(5 * time.Millisecond)
			}
			if time.Sleep(in.Takes); info.Attempt <= in.Failures {
				return 0, info.WithCheckpoint(errors.New("not yet"), "\xff") // which needs format 3
			}
			return info.Token, nil
		},
	}
}

// unreliable is a real store with the faults that a setup asks for.
type unreliable struct {
	durable.Store
	setup         setup
	gets, commits atomic.Int64
}

var errInjected = errors.New("injected failure")

// fails is true for long enough that sending the request again does not help.
func (u *unreliable) fails(since *atomic.Int64) bool {
	since.CompareAndSwap(0, time.Now().UnixMilli())
	return u.setup.FailOnce && time.Now().UnixMilli()-since.Load() < 2500
}

func (u *unreliable) Get(ctx context.Context, ids []string) ([]durable.Record, error) {
	if u.fails(&u.gets) {
		return nil, errInjected
	}
	return u.Store.Get(ctx, ids)
}

func (u *unreliable) Commit(ctx context.Context, writes []durable.Write) ([]durable.Outcome, error) {
	outcomes, err := u.Store.Commit(ctx, writes)
	if u.setup.LoseAnswers && u.commits.Add(1)%2 == 1 {
		return nil, context.DeadlineExceeded
	}
	return outcomes, err
}
