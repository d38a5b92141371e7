package repeat_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
)

func webhookAt(t *testing.T, hook *site) repeat.Notifier {
	notify, err := repeat.WebhookThrough(mocked, hook)
	require.NoError(t, err)
	return notify
}

func TestAWebhookThatTakesOneMessageASecondGetsEachOnce(t *testing.T) {
	t.Parallel()
	for _, retryAfter := range []string{"1", ""} {
		synctest.Test(t, func(t *testing.T) {
			const jobs = 200
			var (
				mu       sync.Mutex
				last     time.Time
				accepted int
				other    inbox
			)
			hook := &site{handler: func(w http.ResponseWriter, _ *http.Request) {
				mu.Lock()
				defer mu.Unlock()
				if time.Since(last) < time.Second {
					w.Header().Set("Retry-After", retryAfter)
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				last = time.Now()
				accepted++
			}}
			store, began := durable.NewMemoryStore(), time.Now()
			var workers sync.WaitGroup
			var queue *durable.Queue
			for worker := range 2 {
				r, q := open(t, store, repeat.Options{Transport: &site{handler: statuses(500)}, Notifiers: []repeat.Notifier{webhookAt(t, hook), other.notify}})
				for i := range jobs / 2 {
					require.NoError(t, r.Enqueue(t.Context(), fmt.Sprint(worker, "-", i), once(repeat.Call{URL: mocked})))
				}
				workers.Go(func() { assert.NoError(t, q.Drain(t.Context())) })
				queue = q
			}
			workers.Wait()
			for job, err := range queue.List(t.Context(), durable.Filter{}) {
				require.NoError(t, err)
				assert.Empty(t, job.Failure.GiveUpError)
			}
			t.Logf("%d requests in %v", len(hook.requests()), time.Since(began))
			assert.Equal(t, jobs, accepted)
			assert.Len(t, other.messages, jobs)
			assert.Less(t, len(hook.requests()), 5*jobs)
			assert.Less(t, time.Since(began), 3*jobs*time.Second)
		})
	}
}

func TestAWebhookThatThrottlesForEverIsGivenUpAfterADay(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		hook, began := &site{handler: func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "1800")
			w.WriteHeader(http.StatusTooManyRequests)
		}}, time.Now()
		result, _ := run(t, repeat.Options{Transport: &site{handler: statuses(500)}, Notifiers: []repeat.Notifier{webhookAt(t, hook)}}, once(repeat.Call{URL: mocked}))
		assert.Equal(t, "webhook: 429 Too Many Requests", result.Failure.GiveUpError)
		assert.InDelta(t, 28, time.Since(began).Hours(), 2)
		for _, gap := range hook.gaps() {
			assert.GreaterOrEqual(t, gap, 30*time.Minute)
		}
	})
}

func TestOneNotifiersThrottlingGivesAnotherNoFurtherTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		throttled, timingOut := inbox{errs: slices.Repeat([]error{durable.Snooze(time.Second)}, 50)}, inbox{errs: slices.Repeat([]error{errors.New("no answer")}, 50)}
		result, _ := run(t, repeat.Options{Transport: &site{handler: statuses(500)}, Notifiers: []repeat.Notifier{throttled.notify, timingOut.notify}}, once(repeat.Call{URL: mocked}))
		assert.Len(t, throttled.messages, 51)
		assert.Len(t, timingOut.messages, repeat.MessageAttempts)
		assert.Equal(t, "no answer", result.Failure.GiveUpError)
	})
}
