package repeat_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
)

var post = repeat.Call{URL: mocked, Method: http.MethodPost}

func (s *site) keys() (keys []string) {
	for _, r := range s.requests() {
		keys = append(keys, r.Header.Get("Idempotency-Key"))
	}
	return keys
}

// replaying gives the first answer for a key to each later request with that key.
func replaying(list ...int) *site {
	answers := map[string]int{}
	return &site{handler: func(w http.ResponseWriter, r *http.Request) {
		key := r.Header.Get("Idempotency-Key")
		if answers[key] == 0 {
			answers[key] = list[min(len(answers), len(list)-1)]
		}
		w.WriteHeader(answers[key])
	}}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestEachKeyIsAShortQuotedStringOfItsOwn(t *testing.T) {
	server := serve(t, statuses(200))
	r, _ := open(t, durable.NewMemoryStore(), repeat.Options{})
	call := repeat.Call{URL: server.URL, Method: http.MethodPost}
	ids := []string{"import-42", "import-42/then", "2027 café, deploy", "2027 cafè, deploy", `"\`, strings.Repeat("x", 34), strings.Repeat("x", 200)}
	for _, id := range ids {
		_, err := r.Do(t.Context(), id, repeat.Plan{Until: call, Then: call})
		require.NoError(t, err)
	}
	distinct := map[string]bool{}
	for _, key := range server.keys() {
		assert.Regexp(t, `^"[\w./-]{1,34}"$`, key)
		distinct[key] = true
	}
	assert.Len(t, distinct, 2*len(ids))
	assert.Equal(t, []string{`"import-42"`, `"import-42/then"`}, server.keys()[:2])
	assert.Equal(t, `"cbf122d1c3deedb2897f2509443d7ead"`, server.keys()[4], "a stored job's key must never change")
}

func TestAJobOfTheFirstReleaseKeepsItsKey(t *testing.T) {
	const id = "2027 café, deploy"
	const input = `{"until":{"url":"` + mocked + `","method":"POST","status":"2xx"},"max_attempts":10,"wait":1000000,"backoff":"constant","max_wait":3600000000000,"timeout":30000000000}`
	store, server := durable.NewMemoryStore(), &site{handler: statuses(500, 200)}
	_, err := store.Commit(t.Context(), []durable.Write{{
		ID: id, Key: "repeat/w/0000000000000000/" + id, Data: []byte(`{"format":1,"k":"repeat","s":"waiting","in":` + input + `}`),
	}})
	require.NoError(t, err)
	r, _ := open(t, store, repeat.Options{Transport: server})
	_, err = r.Do(t.Context(), id, repeat.Plan{Until: post, Wait: time.Millisecond})
	require.NoError(t, err)
	assert.Equal(t, []string{id, id}, server.keys())
}

func TestOnlyADefiniteFailureBringsANewKey(t *testing.T) {
	// An answer is a status with a header, or an error.
	for answers, want := range map[string]string{
		"500, 404, 429, 200":                          "1 2 3 4",
		"refused, 500, 200":                           "1 1 2",
		"reset, 500, 401, 200":                        "1 1 1 1",
		"502, 503, 504, 409, 200":                     "1 1 1 1 1",
		"500, reset, 500, 200":                        "1 2 2 2",
		"reset, 500 Idempotent-Replayed=true, 200":    "1 1 2",
		"500 Stripe-Should-Retry=false, 200":          "1 1",
		"303 Location=/receipt, 404, 200":             "1 1 1",
		"307 Location=/moved, 500, 200":               "1 1 2",
		"500" + strings.Repeat(", 503", 30) + ", 200": "1" + strings.Repeat(" 2", 31), // longer than the history
	} {
		synctest.Test(t, func(t *testing.T) {
			var got []string
			transport := roundTripper(func(r *http.Request) (*http.Response, error) {
				answer := strings.Split(answers, ", ")[len(got)]
				number := strings.TrimPrefix(strings.Trim(r.Header.Get("Idempotency-Key"), `"`), "job/")
				got = append(got, strings.Replace(number, "job", "1", 1))
				switch answer {
				case "refused":
					return nil, &net.OpError{Op: "dial", Err: errors.New(answer)}
				case "reset":
					return nil, &net.OpError{Op: "read", Err: errors.New(answer)}
				}
				resp := &http.Response{Header: http.Header{}, Body: http.NoBody}
				status, header, _ := strings.Cut(answer, " ")
				name, value, _ := strings.Cut(header, "=")
				resp.Header.Set(name, value)
				_, err := fmt.Sscan(status, &resp.StatusCode)
				return resp, err
			})
			_, err := run(t, repeat.Options{Transport: transport}, repeat.Plan{Until: post, MaxAttempts: 40})
			require.NoError(t, err, answers)
			assert.Equal(t, want, strings.Join(got, " "), answers)
		})
	}
}

func TestAServerThatReplaysFailuresIsRetriedThroughAMessageAndRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, in := replaying(500, 500, 500, 500, 201, 500, 201), inbox{errs: []error{errors.New("down")}}
		options := in.options()
		options.Transport = server
		store, plan := durable.NewMemoryStore(), repeat.Plan{Until: post, Then: post, MaxAttempts: 2}
		for range 2 {
			r, q := open(t, store, options)
			result, _ := r.Do(t.Context(), "a", plan)
			require.Equal(t, durable.Failed, result.State)
			_, err := q.Retry(t.Context(), "a")
			require.NoError(t, err)
		}
		r, _ := open(t, store, options)
		_, err := r.Do(t.Context(), "a", plan)
		require.NoError(t, err)
		assert.Equal(t, []string{`"a"`, `"a/2"`, `"a/3"`, `"a/4"`, `"a/5"`, `"a/then"`, `"a/then/2"`}, server.keys())
		assert.Len(t, in.messages, 3)
	})
}

func TestARequestThatWasCutOffKeepsItsKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		store, plan := durable.NewMemoryStore(), repeat.Plan{Until: post}
		first, q := open(t, store, repeat.Options{Transport: &site{handler: func(_ http.ResponseWriter, r *http.Request) {
			stop()
			<-r.Context().Done()
		}}})
		_, err := first.Do(ctx, "a", plan)
		require.ErrorIs(t, err, context.Canceled)
		require.NoError(t, q.Close())

		server := &site{handler: statuses(500, 200)}
		second, _ := open(t, store, repeat.Options{Transport: server})
		_, err = second.Do(t.Context(), "a", plan)
		require.NoError(t, err)
		assert.Equal(t, []string{`"a"`, `"a"`}, server.keys())
	})
}

func TestAKeyThatTheUserGaveNeverChanges(t *testing.T) {
	server, call := &site{handler: statuses(500, 200)}, post
	call.Header = http.Header{"Idempotency-Key": {"mine"}}
	_, err := run(t, repeat.Options{Transport: server}, repeat.Plan{Until: call})
	require.NoError(t, err)
	assert.Equal(t, []string{"mine", "mine"}, server.keys())
}

// The transport sends a request again after its answer was lost, and shows only what became of that.
func TestKeyStaysAfterARequestThatTheTransportHid(t *testing.T) {
	for _, second := range []string{"is refused by the server", "cannot connect"} {
		server := serve(t, statuses(200, 400))
		direct, first := &http.Transport{DisableKeepAlives: true}, true
		resending := roundTripper(func(r *http.Request) (*http.Response, error) {
			if first {
				first = false
				lost, err := direct.RoundTrip(r)
				require.NoError(t, err)
				lost.Body.Close()
				if second == "cannot connect" {
					return nil, &net.OpError{Op: "dial", Err: errors.New("refused")}
				}
			}
			return direct.RoundTrip(r)
		})
		_, err := run(t, repeat.Options{Transport: resending}, repeat.Plan{Until: repeat.Call{URL: server.URL, Method: http.MethodPost}, MaxAttempts: 3})
		require.Error(t, err)
		assert.Equal(t, []string{`"job"`}, slices.Compact(server.keys()), second)
	}
}
