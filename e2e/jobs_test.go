package e2e

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/retrypolicy"
)

const cardNumber = "4111-1111"

// newQueue returns a queue with no worker, in which order-1 has failed twice and order-2 waits.
func newQueue(t *testing.T) *durable.Queue {
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = queue.Close() })
	charge, err := durable.Register(queue, durable.Spec[string, string]{
		Kind:   "charge",
		Policy: retrypolicy.New[string]().MaxAttempts(2).Delay(time.Millisecond),
		Run:    func(context.Context, string) (string, error) { return "", errors.New("the <b>bank</b> is down") },
	})
	require.NoError(t, err)
	_, err = charge.Do(t.Context(), "order-1", cardNumber)
	require.Error(t, err)
	require.NoError(t, charge.Enqueue(t.Context(), "order-2", cardNumber))
	return queue
}

func withJobs(options admin.Options, queue *durable.Queue) admin.Options {
	options.Jobs = queue
	return options
}

func stateOf(t *testing.T, queue *durable.Queue, id string) durable.State {
	job, err := queue.Get(t.Context(), id)
	require.NoError(t, err)
	return job.State
}

func TestFailedJobShowsItsAttemptsAndIsRetriedAndCanceled(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	p := start(t, withJobs(anybody, queue)).overview()
	p.sees(".strip.jobs", "1 waiting", "1 failed", "The oldest became due")
	p.click("#jobs")
	p.sees(".list", "order-1", "the <b>bank</b> is down")
	p.click(".list a")
	p.sees(".attempts", "attempt 1", "attempt 2", "the <b>bank</b> is down")
	p.fitsAnyWidth()
	assert.NotContains(t, evaluate[string](p, "document.body.textContent"), cardNumber)

	p.click("#retry-job")
	p.confirm("order-1")
	p.sees("#notice", "it is now waiting")
	assert.Equal(t, durable.Waiting, stateOf(t, queue, "order-1"))
	p.click("#cancel-job")
	p.confirm("order-1")
	p.sees(".job", "canceled")
	assert.Equal(t, durable.Canceled, stateOf(t, queue, "order-1"))
}

func TestKindIsPausedAndResumed(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	paused := func() bool {
		stats, err := queue.Stats(t.Context())
		require.NoError(t, err)
		return stats[0].Paused
	}
	p := open(t, start(t, withJobs(anybody, queue)).address()+"#view=jobs")
	p.click(".kinds button")
	p.confirm("Pause charge?", "any process that shares its store")
	p.sees(".kinds", "paused", "Resume")
	assert.True(t, paused())
	p.press(kb.Escape)
	p.sees(".strip.jobs", "charge paused")

	p.click("#jobs")
	p.click(".kinds button")
	p.sees(".kinds button", "Pause")
	assert.False(t, paused())
}

func TestReadOnlyPageShowsPayloadsOnlyIfAskedTo(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{Jobs: newQueue(t), ShowPayloads: true})
	p := open(t, app.address()+"#view=jobs&job=order-1")
	p.click(".job summary")
	p.refreshes()
	p.sees(".job details .code", cardNumber)
	p.sees("#retry-job:disabled")
	p.sees(".kinds button:disabled")
}

func TestJobStoreThatHangsHidesNoCommand(t *testing.T) {
	t.Parallel()
	app := start(t, admin.Options{Jobs: newQueue(t)})
	p := app.overview()
	p.sees(".strip.jobs", "1 failed")
	app.spoil("/jobs", freezes)
	p.sees(".strip.jobs", "Jobs cannot be read", "What you see is from")
	app.add(spec{Name: "new"})
	p.sees(row("new"))
	p.sees("#connection", "Live")
}

func TestFleetCountsASharedQueueOnce(t *testing.T) {
	t.Parallel()
	queue := newQueue(t)
	f := startFleet(t, 2, withJobs(anybody, queue))
	p := f.open(admin.Fleet{}, "#view=jobs&job=order-1")
	p.sees(".kinds td[data-label=Failed]", "1")
	p.click("#retry-job")
	p.confirm()
	p.sees(".kinds td[data-label=Waiting]", "2")
	assert.Equal(t, durable.Waiting, stateOf(t, queue, "order-1"))
}
