package repeat_test

import (
	"encoding/json"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/retrypolicy"
)

// testdata/plan1.json is a job's input with every field, as e5b422b
// stored it, and plan2.json adds the form of the idempotency key. Every release
// must read them alike, so they are never written again.
func TestTheStoredFormOfAPlan(t *testing.T) {
	fixture, err := os.ReadFile("testdata/plan1.json")
	require.NoError(t, err)
	plan := repeat.Plan{
		Until: repeat.Call{
			URL: "https://a.example:8443/x?y=z", Method: http.MethodPut, Header: http.Header{"X-Tag": {"1"}},
			SecretHeader: map[string]string{"Authorization": "AUTH"}, Body: []byte{0xff}, Status: "200,3xx", Text: "done",
		},
		Then:        repeat.Call{URL: "http://b.test", Method: http.MethodGet, Status: "2xx"},
		MaxAttempts: 3, Wait: time.Second, Backoff: retrypolicy.Fibonacci, MaxWait: time.Minute, Jitter: 0.5, Timeout: 2 * time.Second,
	}
	read, err := repeat.PlanOf(durable.Job{Input: fixture})
	require.NoError(t, err)
	assert.Equal(t, plan, read)

	options := new(inbox).options()
	options.Allow = []string{"https://*.example:8443", "b.test"}
	r, q := open(t, durable.NewMemoryStore(), options)
	require.NoError(t, r.Enqueue(t.Context(), "a", plan)) // with no worker, nothing is requested
	job, err := q.Get(t.Context(), "a")
	require.NoError(t, err)
	fixture, err = os.ReadFile("testdata/plan2.json")
	require.NoError(t, err)
	assert.JSONEq(t, string(fixture), string(job.Input))

	answer, err := json.Marshal(repeat.Answer{Status: 200})
	require.NoError(t, err)
	assert.JSONEq(t, `{"status":200}`, string(answer))
}
