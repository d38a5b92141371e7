package admin_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/retrypolicy"
)

// withJobs restarts r with a queue on store, which has a failed job and a waiting one.
func (r *replica) withJobs(t *testing.T, store durable.Store, showPayloads bool) *durable.Queue {
	q, err := durable.New(store, durable.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { _ = q.Close() })
	mail, err := durable.Register(q, durable.Spec[string, int]{
		Kind: "mail", Policy: retrypolicy.New[int]().MaxAttempts(2), Run: func(context.Context, string) (int, error) { return 0, errDown },
	})
	require.NoError(t, err)
	_, err = mail.Do(t.Context(), "failed", "private text")
	require.Error(t, err)
	require.NoError(t, mail.Enqueue(t.Context(), "waiting", "private text"))
	r.start(t, admin.Options{Jobs: q, ShowPayloads: showPayloads})
	return q
}

func postJSON[T any](f *fixture, path, body string) T {
	f.Helper()
	return decode[T](f, f.do(http.MethodPost, "api/v1/"+path, body), http.StatusOK)
}

func TestJobs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplicas(t, 1)[0]
		assert.False(t, r.status("").HasJobs)
		assert.Equal(t, 404, r.do(http.MethodGet, "api/v1/jobs", "").Code)
		q := r.withJobs(t, durable.NewMemoryStore(), false)
		f, enqueued := r.fixture, time.Now()
		time.Sleep(time.Minute)
		assert.True(t, f.status("").HasJobs)

		kinds := get[adminapi.Jobs](f, "jobs").Kinds
		require.Len(t, kinds, 1, "the store's id is no kind")
		assert.Equal(t, map[string]int{"waiting": 1, "running": 0, "succeeded": 0, "failed": 1, "canceled": 0}, kinds[0].Counts)
		assert.WithinDuration(t, enqueued, kinds[0].OldestDue, time.Millisecond)
		list := get[adminapi.JobList](f, "jobs/list?state=failed")
		require.Len(t, list.Jobs, 1)
		assert.Equal(t, errDown.Error(), list.Jobs[0].Error)
		assert.NotEmpty(t, get[adminapi.JobList](f, "jobs/list?limit=1").Next)
		for _, query := range []string{"state=broken", "after=nonsense"} {
			assert.Equal(t, 400, f.do(http.MethodGet, "api/v1/jobs/list?"+query, "").Code)
		}
		assert.Len(t, get[adminapi.Job](f, "jobs/get?id=failed").Attempts, 2)
		assert.NotContains(t, f.do(http.MethodGet, "api/v1/jobs/get?id=failed", "").Body.String(), "private")
		for job, err := range q.List(t.Context(), durable.Filter{}) {
			require.NoError(t, err)
			assert.Equal(t, "mail", job.Kind, "nor is it a job")
		}

		f.refusal("jobs/cancel", `{"id": "failed"}`, http.StatusConflict)
		f.refusal("jobs/retry", `{"id": "other"}`, http.StatusNotFound)
		f.refusal("jobs/pause", `{"kind": "mial"}`, http.StatusNotFound)
		assert.Equal(t, "waiting", postJSON[adminapi.Job](f, "jobs/retry", `{"id": "failed"}`).State)
		assert.Equal(t, "canceled", postJSON[adminapi.Job](f, "jobs/cancel", `{"id": "waiting"}`).State)
		assert.Equal(t, 1, postJSON[adminapi.Jobs](f, "jobs/pause", `{"kind": "mail"}`).Kinds[0].Paused)
		assert.Equal(t, 0, postJSON[adminapi.Jobs](f, "jobs/resume", `{"kind": "mail"}`).Kinds[0].Paused)
		var titles []string
		for _, c := range get[adminapi.Changes](f, "changes").Changes {
			titles = append(titles, c.Title)
		}
		assert.Equal(t, []string{"mail: resume its jobs", "mail: pause its jobs", "job waiting: cancel", "job failed: retry"}, titles)
	})
}

func TestFleetCountsEachStoreOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs, shared := newReplicas(t, 4), durable.NewMemoryStore()
		rs[0].withJobs(t, shared, true)
		rs[1].withJobs(t, shared, true)
		rs[2].withJobs(t, durable.NewMemoryStore(), true)
		f := newFleet(t, rs, admin.Fleet{})

		jobs := get[adminapi.Jobs](f, "jobs")
		assert.Len(t, jobs.Stores, 2)
		assert.Empty(t, jobs.Missed)
		assert.Equal(t, 2, jobs.Kinds[0].Counts["failed"])
		assert.Equal(t, 3, jobs.Kinds[0].Registered)
		list := get[adminapi.JobList](f, "jobs/list?kind=mail&state=failed")
		require.Len(t, list.Jobs, 2)
		own := list.Jobs[slices.IndexFunc(list.Jobs, func(j adminapi.Job) bool { return j.Process == rs[2].name })]
		assert.JSONEq(t, `"private text"`, string(get[adminapi.Job](rs[2].fixture, "jobs/get?id=failed").Input))
		assert.Empty(t, get[adminapi.Job](f, "jobs/get?id=failed&store="+own.Store).Input)

		assert.Contains(t, f.refusal("jobs/retry", `{"id": "failed"}`, http.StatusConflict), "give its store")
		postJSON[adminapi.Job](f, "jobs/retry", fmt.Sprintf(`{"id": "failed", "store": %q}`, own.Store))
		assert.Equal(t, "waiting", get[adminapi.Job](rs[2].fixture, "jobs/get?id=failed").State)
		assert.Equal(t, "failed", get[adminapi.Job](rs[1].fixture, "jobs/get?id=failed").State)

		paused := postJSON[adminapi.Jobs](f, "jobs/pause", `{"kind": "mail"}`)
		assert.Equal(t, 2, paused.Kinds[0].Paused)
		assert.Empty(t, paused.Missed)
	})
}

// fail leaves n failed jobs of the kind "bill", a second apart, and returns their ids.
func fail(t *testing.T, q *durable.Queue, prefix string, n int) (ids []string) {
	bill, err := durable.Register(q, durable.Spec[int, int]{
		Kind: "bill", Policy: retrypolicy.New[int]().MaxAttempts(1), Run: func(context.Context, int) (int, error) { return 0, errDown },
	})
	require.NoError(t, err)
	for i := range n {
		ids = append(ids, fmt.Sprint(prefix, i))
		_, err := bill.Do(t.Context(), ids[i], i)
		require.Error(t, err)
		time.Sleep(time.Second)
	}
	return ids
}

func TestJobsOfSeveralStoresArePagedNewestFirstAndRetriedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rs := newReplicas(t, 2)
		want := append(fail(t, rs[0].withJobs(t, durable.NewMemoryStore(), false), "a", 120), fail(t, rs[1].withJobs(t, durable.NewMemoryStore(), false), "b", 59)...)
		slices.Reverse(want)
		f := newFleet(t, rs, admin.Fleet{})
		var ids []string
		for page := (adminapi.JobList{}); ids == nil || page.Next != ""; {
			page = get[adminapi.JobList](f, "jobs/list?kind=bill&state=failed&after="+url.QueryEscape(page.Next))
			assert.LessOrEqual(t, len(page.Jobs), 50)
			for _, job := range page.Jobs {
				ids = append(ids, job.ID)
			}
		}
		assert.Equal(t, want, ids)

		f.refusal("jobs/retry-all", `{"kind": "bil", "state": "failed"}`, http.StatusNotFound)
		f.refusal("jobs/retry-all", `{"kind": "bill", "state": "succeeded"}`, http.StatusBadRequest)
		assert.Equal(t, 179, postJSON[adminapi.BulkResult](f, "jobs/retry-all", `{"kind": "bill", "state": "failed"}`).Changed)
		assert.Equal(t, []string{"Done in 127.0.0.1:1: 120 jobs", "Done in 127.0.0.1:2: 59 jobs"}, report(get[adminapi.Changes](f, "changes").Changes[0]))
		assert.Equal(t, 179, postJSON[adminapi.BulkResult](f, "jobs/cancel-all", `{"kind": "bill", "state": "waiting"}`).Changed)
		kinds := get[adminapi.Jobs](f, "jobs").Kinds
		assert.Equal(t, []int{179, 2}, []int{kinds[0].Counts["canceled"], kinds[1].Counts["failed"]}, "another kind is left alone")
	})
}

func TestHungProcessOfASharedStoreStopsNothing(t *testing.T) {
	for hung := range 2 {
		synctest.Test(t, func(t *testing.T) {
			rs, shared := newReplicas(t, 3), durable.NewMemoryStore()
			rs[0].withJobs(t, shared, false)
			rs[1].withJobs(t, shared, false)
			rs[2].withJobs(t, durable.NewMemoryStore(), false)
			f := newFleet(t, rs, admin.Fleet{})
			get[adminapi.Jobs](f, "jobs")
			store := get[adminapi.Jobs](rs[0].fixture, "jobs").Stores[0]
			rs[hung].delay.Store(int64(time.Hour))
			began := time.Now()
			assert.Equal(t, "waiting", postJSON[adminapi.Job](f, "jobs/retry", fmt.Sprintf(`{"id": "failed", "store": %q}`, store)).State)
			assert.Less(t, time.Since(began), time.Second)
			paused := postJSON[adminapi.Jobs](f, "jobs/pause", `{"kind": "mail"}`)
			assert.Equal(t, 2, paused.Kinds[0].Paused)
			assert.Empty(t, paused.Missed)

			rs[2].down.Store(true)
			pass(time.Minute)
			missed := get[adminapi.Jobs](f, "jobs").Missed
			require.Len(t, missed, 1, "only a store that nobody else has is not counted")
			assert.Equal(t, []any{rs[2].name, false}, []any{missed[0].Process, missed[0].Uncertain})
			f.refusal("jobs/retry", `{"id": "elsewhere"}`, http.StatusBadGateway)
		})
	}
}
