package storetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

// queuesShareJobs has two workers compete for jobs that each fail once.
func (s suite) queuesShareJobs() {
	const jobs = 100
	var runs [jobs]atomic.Int32
	spec := durable.Spec[int, int]{
		Kind:   "square",
		Policy: retrypolicy.New[int]().Every(time.Millisecond),
		Run: func(_ context.Context, n int) (int, error) {
			run := runs[n].Add(1)
			if run == 1 {
				return 0, errors.New("not yet")
			}
			return n * n, nil
		},
	}
	var queues [2]*durable.Queue
	var kind *durable.Kind[int, int]
	for i := range queues {
		q, err := durable.New(s.store, durable.Options{Concurrency: 16, Lease: time.Minute})
		s.ok(err)
		defer func() { s.ok(q.Close()) }()
		queues[i] = q
		kind, err = durable.Register(q, spec)
		s.ok(err)
	}
	var group errgroup.Group
	for n := range jobs {
		group.Go(func() error { return kind.Enqueue(s.Context(), strconv.Itoa(n), n) })
	}
	s.ok(group.Wait())
	for _, q := range queues {
		group.Go(func() error { return q.Drain(s.Context()) })
	}
	s.ok(group.Wait())

	succeeded := 0
	for job, err := range queues[0].List(s.Context(), durable.Filter{State: durable.Succeeded}) {
		s.ok(err)
		n, _ := strconv.Atoi(job.ID)
		equal(s, "result of job "+job.ID, string(job.Result), strconv.Itoa(n*n))
		equal(s, "runs of job "+job.ID, runs[n].Load(), 2)
		succeeded++
	}
	equal(s, "jobs that succeeded", succeeded, jobs)
	again, err := kind.Do(s.Context(), "7", 7)
	s.ok(err)
	equal(s, "stored result", again.Value, 49)
	equal(s, "runs after a second Do", runs[7].Load(), 2)
}

// echoQueue returns a queue whose one kind returns its input, and fails for "fail".
func (s suite) echoQueue(options durable.Options) (*durable.Queue, *durable.Kind[string, string]) {
	options.Lease, options.Logger = time.Minute, slog.New(slog.DiscardHandler)
	q, err := durable.New(s.store, options)
	s.ok(err)
	s.Cleanup(func() { s.ok(q.Close()) })
	kind, err := durable.Register(q, durable.Spec[string, string]{Kind: "echo", Run: func(_ context.Context, in string) (string, error) {
		if in == "fail" {
			return "", retrypolicy.Permanent(errors.New("it was asked to"))
		}
		return in, nil
	}})
	s.ok(err)
	return q, kind
}

// largestJobs stores, runs, lists and prunes jobs whose id, input and result are all at their limits.
func (s suite) largestJobs() {
	const jobs = 12
	input := strings.Repeat("x", durable.MaxPayload-len(`""`))
	items := make([]durable.Item[string], jobs)
	for i := range items {
		items[i] = durable.Item[string]{ID: fmt.Sprintf("%0*d", durable.MaxID, i), Input: input}
	}
	q, kind := s.echoQueue(durable.Options{})
	s.ok(kind.EnqueueMany(s.Context(), items))
	s.ok(q.Drain(s.Context()))
	listed := 0
	for job, err := range q.List(s.Context(), durable.Filter{}) {
		s.ok(err)
		equal(s, "size of a result", len(job.Result), durable.MaxPayload)
		listed++
	}
	equal(s, "jobs listed", listed, jobs)

	pruner, _ := s.echoQueue(durable.Options{KeepCount: 1})
	s.ok(pruner.Drain(s.Context()))
	s.awaitTotals(map[string]int{"echo/d/": 1})
}

func (s suite) pauseAndStats() {
	ctx := s.Context()
	operator, kind := s.echoQueue(durable.Options{})
	s.ok(kind.EnqueueMany(ctx, []durable.Item[string]{{ID: "a", Input: "a"}, {ID: "b", Input: "fail"}, {ID: "c", Input: "c"}}))
	s.ok(operator.Pause(ctx, "echo"))
	_, err := operator.Cancel(ctx, "c")
	s.ok(err)
	awaitStats := func(paused bool, want map[durable.State]int) (stats []durable.KindStats) {
		s.eventually(fmt.Sprint("the counts ", want), func() bool {
			stats, err = operator.Stats(ctx)
			s.ok(err)
			maps.DeleteFunc(stats[0].Jobs, func(_ durable.State, n int) bool { return n == 0 })
			return stats[0].Paused == paused && maps.Equal(stats[0].Jobs, want)
		})
		return stats
	}

	worker, _ := s.echoQueue(durable.Options{})
	var group errgroup.Group
	group.Go(func() error { return worker.Drain(ctx) })
	time.Sleep(100 * time.Millisecond) // for the worker to run them, if it wrongly would
	stats := awaitStats(true, map[durable.State]int{durable.Waiting: 2, durable.Canceled: 1})
	s.that(!stats[0].OldestDue.IsZero(), "no job is due")

	s.ok(operator.Resume(ctx, "echo"))
	s.ok(group.Wait())
	stats = awaitStats(false, map[durable.State]int{durable.Succeeded: 1, durable.Failed: 1, durable.Canceled: 1})
	s.that(stats[0].OldestDue.IsZero(), "a job is still due")
}

func (s suite) queuesAgreeOnTheStoreID() {
	var (
		ids   [4]string
		group errgroup.Group
	)
	for i := range ids {
		q, _ := s.echoQueue(durable.Options{})
		group.Go(func() (err error) {
			ids[i], err = q.StoreID(s.Context())
			return err
		})
	}
	s.ok(group.Wait())
	s.that(ids[0] != "", "the id is empty")
	equal(s, "ids", ids, [4]string{ids[0], ids[0], ids[0], ids[0]})
	q, _ := s.echoQueue(durable.Options{})
	for job, err := range q.List(s.Context(), durable.Filter{}) {
		s.that(false, "the id is listed as the job %q (%v)", job.ID, err)
	}
}

// newestComeFirst pages through jobs that are all due at one moment. The queue's
// search then scans from bounds that are no text.
func (s suite) newestComeFirst() {
	q, err := durable.New(s.store, durable.Options{})
	s.ok(err)
	defer func() { s.ok(q.Close()) }()
	kind, err := durable.Register(q, durable.Spec[int, int]{Kind: "later", Run: func(context.Context, int) (int, error) { return 0, nil }})
	s.ok(err)
	items, due := make([]durable.Item[int], 120), time.Now().Add(time.Hour)
	for i := range items {
		items[i] = durable.Item[int]{ID: fmt.Sprintf("é%03d", i), Due: due}
	}
	s.ok(kind.EnqueueMany(s.Context(), items))
	waiting := durable.Filter{Kind: "later", State: durable.Waiting}
	for left, cursor := len(items), ""; left > 0; {
		page, err := q.Newest(s.Context(), waiting, cursor, 20)
		s.ok(err)
		equal(s, "jobs in a page", len(page.Entries), 20)
		for _, entry := range page.Entries {
			left--
			equal(s, "the next job", entry.ID, items[left].ID)
		}
		cursor = page.Next
		equal(s, "whether a page follows", cursor != "", left > 0)
	}
	canceled, err := q.CancelAll(s.Context(), waiting, time.Time{})
	s.ok(err)
	equal(s, "jobs canceled", canceled, len(items))
}
