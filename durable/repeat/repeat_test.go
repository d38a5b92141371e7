package repeat_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/retrypolicy"
)

// mocked is the URL of plans whose transport is a site. Nothing connects to it.
const mocked = "http://localhost/ready"

func TestEachRequestHasAttemptsOfItsOwn(t *testing.T) {
	first, then := serve(t, statuses(404, 503, 200)), serve(t, statuses(400, 500, 201))
	var in inbox
	result, err := run(t, in.options(), repeat.Plan{Until: repeat.Call{URL: first.URL}, Then: repeat.Call{URL: then.URL}, MaxAttempts: 3})
	require.NoError(t, err)
	assert.Equal(t, 201, result.Value.Status)
	assert.Len(t, first.requests(), 3)
	assert.Len(t, then.requests(), 3)
	assert.Equal(t, "404 Not Found", result.History[0].Error)
	assert.Empty(t, in.messages)
}

func TestGivingUpAtEitherStepSendsOneMessage(t *testing.T) {
	up, down := serve(t, statuses(200)), serve(t, statuses(503))
	for step, plan := range map[string]repeat.Plan{
		durable.RunStep: {Until: repeat.Call{URL: down.URL}, Then: repeat.Call{URL: up.URL + "/never"}, MaxAttempts: 2},
		repeat.ThenStep: {Until: repeat.Call{URL: up.URL}, Then: repeat.Call{URL: down.URL}, MaxAttempts: 2},
	} {
		var in inbox
		result, err := run(t, in.options(), plan)
		require.ErrorIs(t, err, retrypolicy.ErrExhausted)
		assert.Equal(t, durable.Failed, result.State)
		assert.Equal(t, []repeat.Message{{
			ID: "job", Step: step, Request: "GET " + down.URL, Attempts: 2, Error: "503 Service Unavailable", Time: result.Failure.Last.Ended,
		}}, in.messages)
	}
	assert.Len(t, up.requests(), 1)
}

func TestSchedule(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		plan       repeat.Plan
		retryAfter string
		want       []time.Duration
	}{
		"defaults":                  {want: []time.Duration{20 * s, 20 * s, 20 * s, 20 * s, 20 * s, 20 * s, 20 * s, 20 * s, 20 * s}},
		"capped growth":             {repeat.Plan{MaxAttempts: 5, Wait: s, MaxWait: 5 * s, Backoff: retrypolicy.Exponential}, "", []time.Duration{s, 2 * s, 4 * s, 5 * s}},
		"a wait above the cap":      {repeat.Plan{MaxAttempts: 2, Wait: 90 * s, MaxWait: 5 * s}, "", []time.Duration{90 * s}},
		"Retry-After":               {repeat.Plan{MaxAttempts: 2}, "90", []time.Duration{90 * s}},
		"a short Retry-After":       {repeat.Plan{MaxAttempts: 2}, "1", []time.Duration{20 * s}},
		"Retry-After above the cap": {repeat.Plan{MaxAttempts: 2}, "86400", []time.Duration{time.Hour}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				busy := &site{handler: func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Retry-After", c.retryAfter)
					w.WriteHeader(http.StatusTooManyRequests)
				}}
				r, _ := open(t, durable.NewMemoryStore(), repeat.Options{Transport: busy})
				c.plan.Until.URL = mocked
				_, err := r.Do(t.Context(), "job", c.plan)
				require.ErrorIs(t, err, retrypolicy.ErrExhausted)
				assert.Equal(t, c.want, busy.gaps())
			})
		})
	}
}

func TestTimeoutEndsAnAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		silent := &site{handler: func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }}
		result, _ := run(t, repeat.Options{Transport: silent}, repeat.Plan{Until: repeat.Call{URL: mocked}, MaxAttempts: 2, Timeout: 6 * time.Minute, Wait: time.Second})
		assert.Equal(t, "no answer within 6m0s", result.Failure.Last.Error)
		assert.Equal(t, []time.Duration{6*time.Minute + time.Second}, silent.gaps())
	})
}

func TestAnIDIsKnownByItsPlanAlone(t *testing.T) {
	store, up := durable.NewMemoryStore(), serve(t, statuses(200))
	first, _ := open(t, store, new(inbox).options())
	second, _ := open(t, store, repeat.Options{Allow: []string{up.host()}})
	_, err := first.Do(t.Context(), "job", repeat.Plan{Until: repeat.Call{URL: up.URL + "?k=hunter2", Header: http.Header{"x-a": {"1"}}}})
	require.NoError(t, err)

	same := repeat.Plan{Until: repeat.Call{URL: up.URL + "?k=hunter2", Method: "get", Header: http.Header{"X-A": {"1"}}}, MaxAttempts: 10}
	result, err := second.Do(t.Context(), "job", same)
	require.NoError(t, err)
	assert.Equal(t, 200, result.Value.Status)
	require.NoError(t, second.Enqueue(t.Context(), "job", same))
	assert.Len(t, up.requests(), 1)

	same.Until.URL, same.Wait = up.URL+"?k=hunter3", time.Minute
	_, err = second.Do(t.Context(), "job", same)
	require.ErrorIs(t, err, durable.ErrConflict)
	assert.ErrorContains(t, err, "differs in until.url, wait:")
	assert.NotContains(t, err.Error(), "hunter")
}

func TestAProcessWithoutTheSecretLeavesTheJobAlone(t *testing.T) {
	up := serve(t, statuses(200))
	r, q := open(t, durable.NewMemoryStore(), repeat.Options{})
	plan := repeat.Plan{Until: repeat.Call{URL: up.URL}, Then: repeat.Call{URL: up.URL, SecretHeader: map[string]string{"X-Key": "REPEAT_TEST_KEY"}}}

	_, err := r.Do(t.Context(), "job", plan)
	require.ErrorIs(t, err, repeat.ErrNotReady)
	assert.NotContains(t, err.Error(), "REPEAT_TEST_KEY", "it may be the value, given by mistake")
	assert.Empty(t, up.requests())

	require.NoError(t, r.Enqueue(t.Context(), "job", plan))
	require.NoError(t, q.Drain(t.Context()))
	left, err := r.Do(t.Context(), "job", plan)
	require.ErrorIs(t, err, repeat.ErrNotReady)
	assert.ErrorContains(t, err, "REPEAT_TEST_KEY")
	assert.Equal(t, []any{durable.Waiting, repeat.ThenStep, 0}, []any{left.State, left.Step, left.Attempt})

	t.Setenv("REPEAT_TEST_KEY", "hunter2\n")
	result, err := r.Do(t.Context(), "job", plan)
	require.NoError(t, err)
	require.Len(t, up.requests(), 2)
	assert.Equal(t, "hunter2", up.requests()[1].Header.Get("X-Key"))
	stored, err := json.Marshal(result.Job)
	require.NoError(t, err)
	assert.NotContains(t, string(stored), "hunter2")
}

func TestAnOwedMessageWaitsForAProcessWithANotifier(t *testing.T) {
	store, plan := durable.NewMemoryStore(), once(repeat.Call{URL: serve(t, statuses(500)).URL})
	var in inbox
	submitter, _ := open(t, store, in.options())
	require.NoError(t, submitter.Enqueue(t.Context(), "job", plan))

	mute, _ := open(t, store, repeat.Options{})
	result, err := mute.Do(t.Context(), "job", plan)
	require.ErrorIs(t, err, repeat.ErrNotReady)
	assert.Equal(t, durable.Waiting, result.State)

	result, _ = submitter.Do(t.Context(), "job", plan)
	assert.Equal(t, durable.Failed, result.State)
	assert.Len(t, in.messages, 1)
}

func TestOneNotifiersTroubleDoesNotTouchTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var good inbox
		flaky := inbox{errs: []error{errors.New("down"), retrypolicy.After(errors.New("slow down"), 10*time.Minute)}}
		gone := inbox{errs: []error{retrypolicy.Permanent(errors.New("gone"))}}
		began := time.Now()
		result, _ := run(t, repeat.Options{
			Transport: &site{handler: statuses(500)},
			Notifiers: []repeat.Notifier{func(context.Context, repeat.Message) error { panic("oops") }, gone.notify, flaky.notify, good.notify},
		}, once(repeat.Call{URL: mocked}))
		assert.Equal(t, "panic: oops; gone", result.Failure.GiveUpError)
		assert.Equal(t, []int{1, 3, 1}, []int{len(gone.messages), len(flaky.messages), len(good.messages)})
		assert.Greater(t, time.Since(began), 10*time.Minute)
	})
}

func TestANotifierThatHangsIsLeftBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		result, _ := run(t, repeat.Options{
			Transport: &site{handler: statuses(500)},
			Notifiers: []repeat.Notifier{func(context.Context, repeat.Message) error { <-t.Context().Done(); return nil }},
		}, once(repeat.Call{URL: mocked}))
		assert.Equal(t, "a notifier did not return within 30s", result.Failure.GiveUpError)
		assert.Len(t, result.History, 1+repeat.MessageAttempts)
	})
}

func TestBadPlansAreRefusedWithoutQuotingThem(t *testing.T) {
	url := func(url string) repeat.Plan { return repeat.Plan{Until: repeat.Call{URL: url}} }
	call := func(c repeat.Call) repeat.Plan { c.URL = mocked; return repeat.Plan{Until: c} }
	plan := func(p repeat.Plan) repeat.Plan { p.Until.URL = mocked; return p }
	for _, c := range []struct {
		plan repeat.Plan
		want string
	}{
		{url(""), "the URL is missing"},
		{url("localhost:80/?hunter2"), "must begin with http://"},
		{url("htp://u:hunter2@localhost"), "must begin with http://"},
		{url("http:///x?hunter2"), "has no host"},
		{url("http://u:hunter2/x@localhost"), "cannot be read"},
		{url("http://u:hunter2%@localhost"), "cannot be read"},
		{url("http://localhost:99999?hunter2"), "port"},
		{url("http://localhost:/?hunter2"), "port"},
		{url("http://localhost/?hunter2 x"), "space"},
		{url("http://localhost/\u200b?hunter2"), "invisible"},
		{call(repeat.Call{Method: "GET hunter2"}), "method"},
		{call(repeat.Call{Status: "20"}), "expected status"},
		{call(repeat.Call{Method: "head", Text: "ok"}), "HEAD"},
		{call(repeat.Call{Header: http.Header{"authorization": {"hunter2"}}}), "as a secret header"},
		{call(repeat.Call{Header: http.Header{"Bearer hunter2": {""}}}), "header's name"},
		{call(repeat.Call{Header: http.Header{"X-A": {"hunter2\r\nX-B: 1"}}}), "line break"},
		{call(repeat.Call{SecretHeader: map[string]string{"X-A": "Bearer hunter2"}}), "not its value"},
		{call(repeat.Call{Header: http.Header{"x-a": {""}}, SecretHeader: map[string]string{"X-a": "A"}}), "both"},
		{plan(repeat.Plan{Then: repeat.Call{Method: "POST"}}), "then: the URL is missing"},
		{plan(repeat.Plan{MaxAttempts: -1}), "max attempts"},
		{plan(repeat.Plan{Wait: -1}), "wait"},
		{plan(repeat.Plan{Backoff: "expo"}), "exponential"},
		{plan(repeat.Plan{Jitter: math.NaN()}), "jitter"},
		{plan(repeat.Plan{Timeout: 25 * time.Hour}), "at most 24h"},
		{call(repeat.Call{Body: make([]byte, durable.MaxPayload)}), "256 KiB"},
	} {
		unused := &site{handler: statuses(200)}
		result, err := run(t, repeat.Options{Transport: unused}, c.plan)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.Empty(t, result.ID)
		assert.Empty(t, unused.requests())
	}
}
