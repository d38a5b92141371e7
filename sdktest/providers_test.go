package sdktest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/aws/smithy-go"
	"github.com/google/go-github/v93/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/stripe/stripe-go/v85"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
)

// This file has what each SDK and its provider say in their own way.

func TestRetriesNeitherMultiplyNorVanish(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		bare, ours := compare(t, v, func(r *trial) {
			r.behave = r.fail
			r.once(time.Minute)
		})
		switch {
		case !v.repeatable():
			assert.Equal(t, bare.requests(), ours.requests())
		case v.withRetries && (v.sdk == openaiSDK || v.sdk == anthropicSDK):
			assert.Equal(t, 3+2, ours.requests(), "their first request does not say that they will retry")
		default:
			assert.Equal(t, 3, ours.requests())
		}
	})
}

func TestSDKsErrorIsTheSameAsOverABareClient(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		for _, refusal := range []http.HandlerFunc{v.fail, v.throttle} {
			var texts []string
			compare(t, v, func(r *trial) {
				r.behave = refusal
				err := r.call(r.t.Context(), idOf(1))
				require.Error(r.t, err)
				texts = append(texts, strings.ReplaceAll(err.Error(), r.host.name, "host"))
			})
			assert.Equal(t, texts[0], texts[1])
		}
	})
}

func TestResentPutObjectHasItsWholeBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got []byte
		url, _ := serve(t, false, inTurn(s3SDK.throttle, func(_ http.ResponseWriter, r *http.Request) { got, _ = io.ReadAll(r.Body) }))
		_, put := s3SDK.dial(newClient(t, true), url, false)
		require.NoError(t, put(t.Context(), idOf(1)))
		assert.Equal(t, "text", string(got))
	})
}

func TestProviderThatForbidsARetryIsObeyed(t *testing.T) {
	for s, header := range map[*sdk]string{openaiSDK: "X-Should-Retry", anthropicSDK: "X-Should-Retry", stripeSDK: "Stripe-Should-Retry"} {
		_, ours := compare(t, variant{sdk: s}, func(r *trial) {
			r.behave = reply(500, jsonType, `{"error":{"type":"api_error"}}`, header, "false")
			r.once(time.Minute)
		})
		assert.Equal(t, 1, ours.requests(), s.name)
	}
}

func TestStripesReplayedDeclineReachesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var keys []string
		answer := inTurn(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
			reply(402, jsonType, `{"error":{"type":"card_error","code":"card_declined"}}`, "Idempotent-Replayed", "true"))
		url, _ := serve(t, true, func(w http.ResponseWriter, r *http.Request) {
			keys = append(keys, r.Header.Get("Idempotency-Key"))
			answer(w, r)
		})
		_, charge := stripeSDK.dial(newClient(t, true), url, false)
		var declined *stripe.Error
		require.ErrorAs(t, charge(t.Context(), idOf(1)), &declined)
		assert.Equal(t, stripe.ErrorCodeCardDeclined, declined.Code)
		require.Len(t, keys, 2)
		assert.NotEmpty(t, keys[0])
		assert.Equal(t, keys[0], keys[1])
	})
}

func TestEachProvidersThrottlingIsCountedAsSuch(t *testing.T) {
	for _, s := range sdks {
		synctest.Test(t, func(t *testing.T) {
			client, stats := protected(t)
			url, p := serve(t, s.http2, s.throttle)
			read, _ := s.dial(client, url, false)
			require.Error(t, read(t.Context(), idOf(1)))
			assert.EqualValues(t, p.requests(), stats().Count(events.Throttled), s.name)
		})
	}
}

func TestSQSStillReadsAThrottlingError(t *testing.T) {
	overBoth(t, func(t *testing.T, client *http.Client) {
		url, _ := serve(t, false, sqsSDK.throttle)
		_, send := sqsSDK.dial(client, url, false)
		var refusal smithy.APIError
		require.ErrorAs(t, send(t.Context(), idOf(1)), &refusal)
		assert.Equal(t, "RequestThrottled", refusal.ErrorCode())
	})
}

func TestGitHubsRateLimitsAreThrottling(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, stats := protected(t)
		url, p := serve(t, true, inTurn(
			reply(403, jsonType, `{"message":"You have exceeded a secondary rate limit."}`, "Retry-After", "1"), githubSDK.answer,
			reply(403, jsonType, `{"message":"API rate limit exceeded"}`, "X-Ratelimit-Limit", "5000", "X-Ratelimit-Remaining", "0",
				"X-Ratelimit-Reset", strconv.FormatInt(time.Now().Add(time.Hour).Unix(), 10))))
		read, _ := githubSDK.dial(client, url, false)
		began := time.Now()
		require.NoError(t, read(t.Context(), idOf(1)))
		assert.GreaterOrEqual(t, time.Since(began), time.Second)

		var spent *github.RateLimitError
		require.ErrorAs(t, read(t.Context(), idOf(2)), &spent)
		assert.Equal(t, 3, p.requests(), "an hour is not waited for")
		assert.EqualValues(t, 2, stats().Count(events.Throttled))
	})
}

func TestUnavailableOverGRPCIsAFailure(t *testing.T) {
	for name, start := range map[string]func(*testing.T) string{
		"Connect": func(t *testing.T) string { return newHost(t).serve(t, true, connectSDK.fail) },
		"grpc-go": func(t *testing.T) string {
			return grpcServer(t, func(any, grpc.ServerStream) error { return status.Error(codes.Unavailable, "not now") })
		},
		"grpc-go, after its headers": func(t *testing.T) string {
			return grpcServer(t, func(_ any, stream grpc.ServerStream) error {
				return errors.Join(stream.SendHeader(nil), status.Error(codes.Unavailable, "not now"))
			})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			client, stats := protected(t)
			c := connect.NewClient[text, text](client, start(t)+procedure, connect.WithGRPC())
			for range 100 {
				_, err := c.CallUnary(t.Context(), connect.NewRequest(new(text)))
				require.Equal(t, connect.CodeUnavailable, connect.CodeOf(err), name)
				time.Sleep(100 * time.Millisecond)
			}
			assert.Zero(t, stats().Succeeded, name)
			assert.NotZero(t, stats().Count(events.CircuitRejected), name)
		})
	}
}

func TestRejectionShowsThroughEachSDK(t *testing.T) {
	eachVariant(t, func(t *testing.T, v variant) {
		if v.sdk == proxySDK {
			t.Skip("it answers 502")
		}
		synctest.Test(t, func(t *testing.T) {
			reg := command.NewRegistry()
			client := command.Must(resilienthttp.NewClient(reg, resilienthttp.Options{Name: "provider"}))
			require.NoError(t, reg.Set("provider", map[string]string{"circuit.mode": "force_open"}))
			url, p := serve(t, v.http2, v.answer)
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			require.ErrorIs(t, v.call(client, url)(ctx, idOf(1)), circuit.ErrOpen)
			assert.Zero(t, p.requests())
		})
	})
}
