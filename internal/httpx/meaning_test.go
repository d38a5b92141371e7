package httpx_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/httpx"
)

func response(code int, body string, header ...string) *http.Response {
	resp := &http.Response{StatusCode: code, Header: http.Header{}, Body: io.NopCloser(strings.NewReader(body))}
	for i := 0; i < len(header); i += 2 {
		resp.Header.Set(header[i], header[i+1])
	}
	return resp
}

func TestWhatProvidersSay(t *testing.T) {
	type meaning = httpx.Meaning
	const date, reset = "Sun, 01 Mar 2026 12:00:00 GMT", "1772366430"
	throttled, failure := meaning{Kind: httpx.Throttled, Unprocessed: true}, meaning{Kind: httpx.Failure}
	after := func(m meaning, wait time.Duration) meaning {
		m.Wait, m.Asks = wait, true
		return m
	}
	for name, c := range map[string]struct {
		code   int
		header []string
		body   string
		want   meaning
	}{
		"success with a spent quota": {code: 200, header: []string{"X-RateLimit-Remaining", "0", "Retry-After", "1"}},
		"not implemented":            {code: 501},
		"request timeout":            {code: 408, want: failure},
		"unavailable":                {code: 503, want: failure},
		"unavailable for a while":    {code: 503, header: []string{"Retry-After", "2.0"}, want: after(meaning{Kind: httpx.Failure, Unprocessed: true}, 2*time.Second)},
		"overloaded":                 {code: 529, want: meaning{Kind: httpx.Failure, Unprocessed: true}},
		"OpenAI says no":             {code: 500, header: []string{"x-should-retry", "false"}, want: meaning{Kind: httpx.Failure, Permanent: true}},
		"Stripe says no":             {code: 429, header: []string{"Stripe-Should-Retry", "false"}, want: meaning{Kind: httpx.Throttled, Unprocessed: true, Permanent: true}},
		"Stripe says yes":            {code: 409, header: []string{"Stripe-Should-Retry", "true"}, want: meaning{Kind: httpx.Throttled}},
		"Stripe replays":             {code: 402, header: []string{"Idempotent-Replayed", "true", "Stripe-Should-Retry", "false"}, want: meaning{Replayed: true}},
		"forbidden":                  {code: 403, header: []string{"X-RateLimit-Remaining", "10"}},
		"GitHub's secondary limit":   {code: 403, header: []string{"Retry-After", "60"}, want: after(throttled, time.Minute)},
		"GitHub's primary limit":     {code: 403, header: []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset, "Date", date}, want: after(throttled, 30*time.Second)},
		"a reset in other units":     {code: 429, header: []string{"X-RateLimit-Remaining", "0", "X-RateLimit-Reset", reset + "000", "Date", date}, want: throttled},
		"AWS in a header":            {code: 400, header: []string{"X-Amzn-ErrorType", "ThrottlingException:http://internal.amazon.com/"}, want: throttled},
		"AWS with a wait":            {code: 400, header: []string{"X-Amzn-ErrorType", "Throttling", "X-Amz-Retry-After", "1500"}, want: after(throttled, 1500*time.Millisecond)},
		"SQS":                        {code: 400, header: []string{"X-Amzn-Query-Error", "RequestThrottled;Sender"}, want: throttled},
		"DynamoDB": {
			code: 400, header: []string{"Content-Type", "application/x-amz-json-1.0"}, want: throttled,
			body: `{"__type": "com.amazonaws.dynamodb.v20120810#ProvisionedThroughputExceededException"}`,
		},
		"AWS in XML":          {code: 400, header: []string{"X-Amzn-RequestId", "1"}, body: "<Error><Code>Throttling</Code></Error>", want: throttled},
		"S3":                  {code: 503, header: []string{"X-Amz-Request-Id", "1"}, body: "<Error><Code>SlowDown</Code></Error>", want: throttled},
		"S3 is down":          {code: 503, header: []string{"X-Amz-Request-Id", "1"}, body: "<Error><Code>ServiceUnavailable</Code></Error>", want: failure},
		"another of AWS":      {code: 400, header: []string{"X-Amzn-RequestId", "1"}, body: `{"__type":"ValidationException","message":"Throttling"}` + strings.Repeat(" ", 9000)},
		"not from AWS":        {code: 400, body: "<Code>Throttling</Code>"},
		"gRPC is unavailable": {code: 200, header: []string{"Grpc-Status", "14"}, want: failure},
		"gRPC crashed":        {code: 200, header: []string{"Grpc-Status", "13"}, want: meaning{Kind: httpx.Failure, Permanent: true}},
		"gRPC found nothing":  {code: 200, header: []string{"Grpc-Status", "5"}},
		"gRPC pushes back":    {code: 200, header: []string{"Grpc-Status", "8", "Grpc-Retry-Pushback-Ms", "20"}, want: after(throttled, 20*time.Millisecond)},
		"gRPC says never":     {code: 200, header: []string{"Grpc-Status", "14", "Grpc-Retry-Pushback-Ms", "-1"}, want: meaning{Kind: httpx.Failure, Unprocessed: true, Permanent: true}},
	} {
		resp := response(c.code, c.body, c.header...) //nolint:bodyclose // it is in memory
		for range 2 {
			assert.Equal(t, c.want, httpx.Of(resp), name)
		}
		require.NoError(t, iotest.TestReader(resp.Body, []byte(c.body)), name)
	}
}

func TestBodyThatBreaksWhileItIsLookedAtBreaksForItsReader(t *testing.T) {
	cut := errors.New("cut off")
	resp := response(400, "", "X-Amzn-RequestId", "1") //nolint:bodyclose // it is in memory
	resp.Body = io.NopCloser(io.MultiReader(strings.NewReader("half"), iotest.ErrReader(cut)))
	assert.Zero(t, httpx.Of(resp))
	text, err := io.ReadAll(resp.Body)
	require.ErrorIs(t, err, cut)
	assert.Equal(t, "half", string(text))
}
