package resilienthttp_test

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilienthttp"
	"github.com/resilient/resilient/timeout"
)

// says answers each request with the code, the text, and header names and values.
func says(code int, text string, header ...string) memory {
	return func(*http.Request) (*http.Response, error) {
		resp := bare(code, header...)
		resp.Body, resp.ContentLength = io.NopCloser(iotest.OneByteReader(strings.NewReader(text))), -1
		return resp, nil
	}
}

// visits notes the first letter of the host of each request, and passes it on.
func (j *journal) visits(next memory) memory {
	return func(r *http.Request) (*http.Response, error) {
		j.add(r.URL.Host[:1])
		return next(r)
	}
}

func (j *journal) String() string { return strings.Join(j.all(), "") }

// failingOver is a client for "http://a.test" that has a healthy "b.test" behind it.
func failingOver(t *testing.T, o resilienthttp.Options, atA memory) (*client, *journal) {
	j := new(journal)
	return pair(t, o, resilienthttp.Endpoint{URL: "http://a.test", Base: j.visits(atA)},
		resilienthttp.Endpoint{URL: "http://b.test", Base: j.visits(says(200, "from b"))}), j
}

func TestProvidersAreUnderstood(t *testing.T) {
	const dynamo = `{"__type":"com.amazonaws.dynamodb.v20120810#ThrottlingException"}`
	for name, c := range map[string]struct {
		code, sent, throttled int
		header                []string
	}{
		"OpenAI says no":  {code: 500, header: []string{"X-Should-Retry", "false"}, sent: 1},
		"Stripe says no":  {code: 429, header: []string{"Stripe-Should-Retry", "false"}, sent: 1, throttled: 1},
		"Stripe says yes": {code: 409, header: []string{"Stripe-Should-Retry", "true"}, sent: 3, throttled: 3},
		"GitHub":          {code: 403, header: []string{"Retry-After", "2.0"}, sent: 3, throttled: 3},
		"GitHub's quota":  {code: 403, header: []string{"X-RateLimit-Remaining", "0"}, sent: 3, throttled: 3},
		"forbidden":       {code: 403, sent: 1},
		"DynamoDB":        {code: 400, header: []string{"X-Amzn-RequestId", "1"}, sent: 3, throttled: 3},
		"bad request":     {code: 400, sent: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			cl := protect(t, resilienthttp.Options{Base: j.visits(says(c.code, dynamo, c.header...))})
			assert.Equal(t, dynamo, cl.expect(get(t, nowhere), c.code), name)
			assert.Len(t, j.all(), c.sent, name)
			assert.EqualValues(t, c.throttled, cl.stats().Count(events.Throttled), name)
			assert.Zero(t, cl.stats().Streams, name)
		})
	}
}

func TestRefusedPromptMovesAndOneThatMayBeBilledDoesNot(t *testing.T) {
	for name, c := range map[string]struct {
		atA  memory
		want string
	}{
		"overloaded":        {says(529, ""), "ab"},
		"out of credit":     {says(429, "", "X-Should-Retry", "false"), "ab"},
		"crashed":           {says(500, "", "X-Should-Retry", "true"), "a"},
		"error as an event": {says(200, "event: error\ndata: {}\n\n", "Content-Type", "text/event-stream"), "a"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cl, j := failingOver(t, resilienthttp.Options{ResendIfRefused: true}, c.atA)
			_, _, err := fetch(cl.set("timeout.first_data=1s"), request(t, http.MethodPost, "http://a.test", strings.NewReader("prompt")))
			require.NoError(t, err, name)
			assert.Equal(t, c.want, j.String(), name)
		})
	}
}

func TestRequestThatItsSDKRetriesOnlyMoves(t *testing.T) {
	for header, ours := range map[[2]string]bool{
		{"Amz-Sdk-Request", "attempt=1; max=1"}: true, {"X-Stainless-Retry-Count", "0"}: true, {"Amz-Sdk-Request", "rubbish; max"}: true,
		{"Amz-Sdk-Request", "attempt=1; max=3"}: false, {"X-Stainless-Retry-Count", "2"}: false, {"Amz-Sdk-Request", "ttl=2026; attempt=2"}: false,
	} {
		for _, code := range []int{500, 429} {
			synctest.Test(t, func(t *testing.T) {
				var alone journal
				protect(t, resilienthttp.Options{Base: alone.visits(says(code, ""))}).expect(with(get(t, nowhere), header[:]...), code)
				assert.Equal(t, map[bool]string{true: "mmm", false: "m"}[ours], alone.String(), "%v, %d", header, code)

				c, j := failingOver(t, resilienthttp.Options{}, says(code, ""))
				c.expect(with(request(t, http.MethodPut, "http://a.test", bodyOf("text")), header[:]...), 200)
				assert.Equal(t, "ab", j.String(), header)
			})
		}
	}
}

func TestReplayedRefusalIsADefiniteAnswer(t *testing.T) {
	for _, code := range []int{402, 409} {
		sent := 0
		c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
			if sent++; sent == 1 {
				return nil, errors.New("reset")
			}
			return says(code, "declined", "Idempotent-Replayed", "true")(r)
		})})
		assert.Equal(t, "declined", c.expect(with(request(t, http.MethodPost, nowhere, nil), "Idempotency-Key", "k"), code))
		assert.Equal(t, 2, sent)
	}
}

func frame(flags byte, content string) string {
	if flags&1 != 0 {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = io.WriteString(w, content)
		w.Close()
		content = packed.String()
	}
	return string(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(content)))) + content
}

func TestRPCIsJudgedByItsStatus(t *testing.T) {
	messages := frame(0, "\x02\x80 grpc-status: 14") + frame(0, "")
	for name, c := range map[string]struct {
		contentType, header, text, trailer string
		fails                              bool
	}{
		"in the headers":      {contentType: "grpc", header: "14", fails: true},
		"in the trailers":     {contentType: "grpc+proto", text: messages, trailer: "14", fails: true},
		"after no body":       {contentType: "grpc", trailer: "13", fails: true},
		"success":             {contentType: "grpc", text: messages, trailer: "0"},
		"not found":           {contentType: "grpc", trailer: "5"},
		"web":                 {contentType: "grpc-web+proto", text: messages + frame(0x80, "grpc-status: 14\r\n"), fails: true},
		"web, success":        {contentType: "grpc-web", text: messages + frame(0x80, "grpc-status: 0\r\n")},
		"Connect":             {contentType: "connect+json", text: messages + frame(2, `{"error":{"code":"unavailable"}}`), fails: true},
		"Connect, compressed": {contentType: "connect+proto", text: frame(3, `{"error":{"code":"internal"}}`), fails: true},
		"Connect, success":    {contentType: "connect+json", text: messages + frame(2, `{}`)},
		"Connect, rubbish":    {contentType: "connect+json", text: "\x03\x00\x00\x00\x02no frames at all"},
	} {
		s := serve(t, true, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Content-Type", "application/"+c.contentType)
			w.Header().Set("Grpc-Status", c.header)
			_, _ = io.WriteString(w, c.text)
			if c.trailer != "" {
				w.Header().Set(http.TrailerPrefix+"Grpc-Status", c.trailer)
			}
		})
		cl := s.protected(t)
		resp := cl.open(request(t, http.MethodPost, s.URL, nil))
		text, err := io.ReadAll(iotest.OneByteReader(resp.Body))
		require.NoError(t, err, name)
		assert.Equal(t, c.text, string(text), name)
		assert.Equal(t, c.trailer, resp.Trailer.Get("Grpc-Status"), name)
		assert.Equal(t, c.fails, cl.stats().Failed == 1, name)
		assert.Equal(t, !c.fails, cl.stats().Succeeded == 1, name)
	}
}

func TestBodyOfAFailedRPCCanBeReadToItsEnd(t *testing.T) {
	bothProtocols(t, func(t *testing.T, h2 bool) {
		last := frame(2, `{"error":{"code":"unavailable"}}`)
		read := make(chan struct{})
		s := serve(t, h2, func(w http.ResponseWriter, _ *http.Request, _ int64) {
			w.Header().Set("Content-Type", "application/connect+json")
			_, _ = io.WriteString(w, last)
			w.(http.Flusher).Flush()
			<-read
		})
		c := s.protected(t)
		resp := c.open(request(t, http.MethodPost, s.URL, nil))
		_, err := io.ReadFull(resp.Body, make([]byte, len(last)))
		assert.NoError(t, err)
		assert.EqualValues(t, 1, c.stats().Failed)
		close(read)
		_, err = io.ReadAll(resp.Body)
		assert.NoError(t, err)
		assert.EqualValues(t, 1, c.stats().Calls)
	})
}

func TestFirstEventDecidesWhetherAStreamFailed(t *testing.T) {
	for text, fails := range map[string]bool{
		"data: {}\n\n": false, "data: no blank line": false, "\ufeffdata\r\r": false, `data: {"error": null}` + "\n\n": false,
		"data: 1\n\nevent: error\ndata: {}\n\n": false, `data: {"a": {"error": {}}}` + "\n\n": false, "event: error\n\ndata: 1\n\n": false,
		"": true, ": alive\n\nretry: 5\n\n": true, "event: ping\ndata: {}\n\n": true,
		"event: error\r\ndata: {}\r\n\r\ndata: [DONE]\r\n\r\n": true, ": alive\n\ndata: {\"error\":\ndata: {\"code\": 502}}\n\n": true,
	} {
		synctest.Test(t, func(t *testing.T) {
			stream := says(200, text, "Content-Type", "text/event-stream; charset=utf-8")
			c := protect(t, resilienthttp.Options{Base: stream}).set("timeout.first_data=1s")
			assert.Equal(t, text, c.expect(request(t, http.MethodPost, nowhere, nil), 200))
			assert.Equal(t, fails, c.stats().Failed == 1, "%q", text)
			assert.Equal(t, !fails, c.stats().Succeeded == 1, "%q", text)

			c, _ = failingOver(t, resilienthttp.Options{}, stream)
			assert.Equal(t, text, c.expect(get(t, "http://a.test"), 200), "with no first_data")
			assert.Equal(t, fails, c.set("timeout.first_data=1s").expect(get(t, "http://a.test"), 200) == "from b", "%q", text)
		})
	}
}

func TestCommentsDoNotPassForTheFirstEvent(t *testing.T) {
	for comments, late := range map[int]bool{3: false, 300: true} {
		synctest.Test(t, func(t *testing.T) {
			c := protect(t, resilienthttp.Options{Base: memory(func(r *http.Request) (*http.Response, error) {
				resp, n := bare(200, "Content-Type", "text/event-stream"), 0
				resp.ContentLength, resp.Body = -1, readFunc(func(p []byte) (int, error) {
					if n++; n > comments {
						return copy(p, fmt.Sprintf("data: %d\n\n", n)), nil
					}
					_, err := after(r, 200*time.Millisecond) //nolint:bodyclose // it has none
					return copy(p, ":\n\n"), err
				})
				return resp, nil
			})}).set("timeout.first_data=1s")
			began := time.Now()
			resp, err := c.Do(request(t, http.MethodPost, nowhere, nil))
			if late {
				require.ErrorIs(t, err, timeout.ErrExceeded)
				assert.Equal(t, time.Second, time.Since(began))
				return
			}
			require.NoError(t, err)
			defer resp.Body.Close()
			assert.Equal(t, 600*time.Millisecond, time.Since(began))
			assert.Equal(t, ":\n\n:\n\n:\n\ndata: 4\n\ndata: 5\n\n", readAll(io.LimitReader(resp.Body, 27)))
		})
	}
}

func FuzzBodyIsUnchangedAndJudgedAlikeHoweverItIsCut(f *testing.F) {
	for _, text := range []string{
		"\ufeff: alive\r\n\r\nevent: error\r\ndata: {}\r\n\r\n", "event: ping\ndata:\n\ndata: {\"error\": \"x\"}",
		frame(0, "a") + frame(3, `{"error":{"code":"internal"}}`), frame(0x80, "grpc-status: 14\r\n") + frame(0, ""),
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, contentType := range []string{"text/event-stream", "application/connect+json", "application/grpc-web"} {
			var failed []uint64
			for _, source := range []io.Reader{iotest.DataErrReader(strings.NewReader(text)), iotest.OneByteReader(strings.NewReader(text))} {
				c := protect(t, resilienthttp.Options{Base: memory(func(*http.Request) (*http.Response, error) {
					resp := bare(200, "Content-Type", contentType)
					resp.Body, resp.ContentLength = io.NopCloser(source), -1
					return resp, nil
				})}).set("timeout.first_data=1m")
				require.Equal(t, text, c.expect(request(t, http.MethodPost, nowhere, nil), 200))
				failed = append(failed, c.stats().Failed)
			}
			require.Equal(t, failed[0], failed[1], contentType)
		}
	})
}
