package sdktest

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// meaningful are the headers without which a provider refuses a request, or reads it otherwise.
var meaningful = []string{"Anthropic-Version", "Connect-Protocol-Version", "Content-Type", "Stripe-Version", "X-Amz-Target", "X-Github-Api-Version"}

func TestThrottledCallMovesWithItsMeaningAndWithoutItsKey(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		synctest.Test(t, func(t *testing.T) {
			var headers []http.Header
			noting := func(next http.HandlerFunc) http.HandlerFunc {
				return func(w http.ResponseWriter, r *http.Request) {
					headers = append(headers, r.Header)
					next(w, r)
				}
			}
			first, _ := serve(t, v.http2, noting(v.throttle))
			second, _ := serve(t, v.http2, noting(v.answer))
			client := command.Must(resilienthttp.NewClient(command.NewRegistry(), resilienthttp.Options{
				Name: "provider", ResendIfRefused: true, Endpoints: []resilienthttp.Endpoint{{URL: first}, {URL: second, Rank: 1}},
			}))
			require.NoError(t, v.call(client, first)(t.Context(), idOf(1)))
			require.Len(t, headers, 2)
			for _, name := range meaningful {
				assert.Equal(t, headers[0][name], headers[1][name], name)
			}
			assert.NotContains(t, fmt.Sprint(headers[1]), dummyKey)
		})
	})
}

// The provider carries a request out and loses its answer. The SDK's retries are then rejected.
func TestRejectedRetryDoesNotSayThatTheCallNeverRan(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		if !v.withRetries {
			return
		}
		synctest.Test(t, func(t *testing.T) {
			reg := command.NewRegistry()
			client := command.Must(resilienthttp.NewClient(reg, resilienthttp.Options{Name: "provider"}))
			url, p := serve(t, v.http2, func(http.ResponseWriter, *http.Request) {
				assert.NoError(t, reg.Set("provider", map[string]string{"circuit.mode": "force_open"}))
				panic(http.ErrAbortHandler)
			})
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			err := v.call(client, url)(ctx, idOf(1))
			require.ErrorIs(t, err, circuit.ErrOpen)
			assert.Equal(t, 1, p.requests())
			assert.False(t, command.NotRun(err))
		})
	})
}
