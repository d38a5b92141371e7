package httpjob_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/httpjob"
	"github.com/resilient/resilient/internal/witness"
	"github.com/resilient/resilient/retrypolicy"
)

func describe(err error) string {
	wait, asked := retrypolicy.AskedWait(err)
	_, throttled := errors.AsType[*witness.Throttled](err)
	switch {
	case err == nil:
		return "success"
	case retrypolicy.IsPermanent(err):
		return "permanent"
	case throttled:
		return fmt.Sprint("put off for ", wait)
	case asked:
		return fmt.Sprint("retry after ", wait)
	}
	return "retry"
}

func TestOutcome(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		code, rest, _ := strings.Cut(r.URL.Path[1:], "/")
		w.Header().Set("Location", "/"+rest+"?"+r.URL.RawQuery)
		for name, values := range r.URL.Query() {
			w.Header().Set(name, values[0])
		}
		status, _ := strconv.Atoi(code)
		w.WriteHeader(status)
	}))
	defer server.Close()
	for path, want := range map[string]string{
		"201": "success", "303/200": "success", "200?X-Should-Retry=true": "success",
		"401": "permanent", "403": "permanent", "404": "permanent", "501": "permanent",
		"408": "retry", "409": "retry", "425": "retry", "429": "retry", "500": "retry", "529": "retry",
		"503?Retry-After=7":            "retry after 7s",
		"400?X-Should-Retry=true":      "retry",
		"500?X-Should-Retry=false":     "permanent",
		"500?Idempotent-Replayed=true": "permanent",
		"429?Retry-After=2.0":          "put off for 2s",
		"429?Retry-After=99999999":     "put off for 24h0m0s",
		"403?Retry-After=60":           "put off for 1m0s",
		"307/429?Retry-After=1":        "put off for 1s",
		"303/429?Retry-After=1":        "permanent",
		"303/307/500":                  "permanent",
	} {
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+"/"+path, strings.NewReader("order"))
		require.NoError(t, err)
		req.Header.Set("Idempotency-Key", "k")
		resp, err := server.Client().Do(req)
		require.NoError(t, err)
		err = httpjob.Outcome(resp)
		resp.Body.Close()
		assert.Equal(t, want, describe(err), path)
		if status, ok := errors.AsType[*httpjob.StatusError](err); err != nil {
			require.True(t, ok)
			assert.Equal(t, resp.StatusCode, status.Code)
		}
	}
}

func Example() {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer server.Close()
	client := server.Client()

	queue, _ := durable.New(durable.NewMemoryStore(), durable.Options{})
	defer queue.Close()
	deliver, _ := durable.Register(queue, durable.Spec[string, int]{
		Kind:   "deliver",
		Policy: retrypolicy.New[int]().Every(time.Second).MaxAttempts(3),
		Run: func(ctx context.Context, url string) (int, error) {
			req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
			if err != nil {
				return 0, retrypolicy.Permanent(err)
			}
			resp, err := client.Do(req)
			if err != nil {
				return 0, err
			}
			defer resp.Body.Close()
			return resp.StatusCode, httpjob.Outcome(resp)
		},
	})
	result, err := deliver.Do(context.Background(), "order-7", server.URL)
	fmt.Println(result.Value, err, "in attempt", result.Attempt, "after", calls.Load(), "requests")
	// Output: 200 <nil> in attempt 1 after 2 requests
}
