package storetest

import (
	"context"
	"errors"
	"strconv"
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
			if runs[n].Add(1) == 1 {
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
