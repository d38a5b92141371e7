package httpjob_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/httpjob"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/retrypolicy"
)

func post(ctx context.Context, client *http.Client, url string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, nil)
	if err != nil {
		return err
	}
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	return httpjob.Outcome(resp)
}

func TestThrottlingIsFreeOnlyIfTheAttemptHasDoneNothingElse(t *testing.T) {
	const throttles = 5
	ours := command.Must(resilienthttp.NewClient(command.NewRegistry(), resilienthttp.Options{Name: "shop"}))
	defer ours.CloseIdleConnections()
	bare := &http.Client{}
	for name, c := range map[string]struct {
		charge, notify *http.Client // a nil one makes no request
		attempts       int
		charges        int
		state          durable.State
	}{
		"alone, over a bare client":     {nil, bare, 2, 0, durable.Succeeded},
		"alone, over ours":              {nil, ours, 2, 0, durable.Succeeded},
		"after a charge":                {ours, ours, 3, 3, durable.Failed},
		"after a charge, in two ways":   {ours, bare, 3, 3, durable.Failed},
		"after a charge that is unseen": {bare, bare, 1, 1, durable.Failed},
	} {
		t.Run(name, func(t *testing.T) {
			var charges, notices atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/charge" {
					charges.Add(1)
				} else if notices.Add(1) <= throttles {
					w.Header().Set("Retry-After", "0")
					w.WriteHeader(http.StatusTooManyRequests)
				}
			}))
			defer server.Close()
			queue := command.Must(durable.New(durable.NewMemoryStore(), durable.Options{}))
			defer queue.Close()
			order := command.Must(durable.Register(queue, durable.Spec[string, bool]{
				Kind: "order", Policy: retrypolicy.New[bool]().Every(0).MaxAttempts(c.attempts),
				Run: func(ctx context.Context, url string) (_ bool, err error) {
					if c.charge != nil {
						err = post(ctx, c.charge, url+"/charge")
					}
					return true, cmp.Or(err, post(ctx, c.notify, url+"/notify"))
				},
			}))
			result, err := order.Do(t.Context(), "a", server.URL)
			require.Equal(t, c.state, result.State, err)
			require.EqualValues(t, c.charges, charges.Load())
			require.False(t, command.NotRun(err))
		})
	}
}
