package sdktest

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/openai/openai-go/v3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// This file has healthy calls that take long. Each must go as it does over a bare client.

// overBoth runs test in virtual time over a bare client and over ours.
func overBoth(t *testing.T, test func(*testing.T, *http.Client)) {
	for name, ours := range map[string]bool{"bare": false, "ours": true} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, newClient(t, ours)) }) })
	}
}

// serve starts a provider in memory.
func serve(t *testing.T, http2 bool, behave http.HandlerFunc) (string, *provider) {
	p := &provider{behave: behave}
	return newHost(t).serve(t, http2, p), p
}

// quickCalls gives the client a history, against which the next call is very slow.
func quickCalls(t *testing.T, call call) {
	for n := range int64(50) {
		require.NoError(t, call(t.Context(), idOf(n)))
	}
}

func TestSteadyUploadToS3(t *testing.T) {
	for _, retries := range []bool{false, true} {
		overBoth(t, func(t *testing.T, client *http.Client) {
			const size, perSecond = 5 << 20, 400_000
			received := make(chan int64, 100)
			url := newHost(t).serve(t, false, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				var total int64
				for err := error(nil); err == nil; {
					var n int64
					n, err = io.CopyN(io.Discard, r.Body, perSecond/10)
					total += n
					time.Sleep(time.Duration(n) * time.Second / perSecond)
				}
				received <- total
			}))
			_, put := s3SDK.dial(client, url, retries)
			quickCalls(t, func(ctx context.Context, id string) error { defer func() { <-received }(); return put(ctx, id) })
			_, err := newS3(client, url, retries).PutObject(t.Context(),
				&s3.PutObjectInput{Bucket: new("bucket"), Key: new(idOf(99)), Body: bytes.NewReader(make([]byte, size))})
			require.NoError(t, err)
			assert.EqualValues(t, size, <-received)
			assert.Empty(t, received)
		})
	}
}

func TestLongPollOfSQS(t *testing.T) {
	overBoth(t, func(t *testing.T, client *http.Client) {
		url, p := serve(t, false, after(usual, sqsSDK.answer))
		read, _ := sqsSDK.dial(client, url, true)
		quickCalls(t, read)
		p.behave = after(20*time.Second, sqsSDK.answer)
		for range 5 {
			_, err := newSQS(client, url, true).ReceiveMessage(t.Context(), &sqs.ReceiveMessageInput{QueueUrl: &url, WaitTimeSeconds: 20})
			require.NoError(t, err)
		}
		assert.Equal(t, 55, p.requests())
	})
}

// pausing is a reader that pauses for a minute, and has nothing.
type pausing struct{}

func (pausing) Read([]byte) (int, error) {
	time.Sleep(time.Minute)
	return 0, io.EOF
}

func TestPausedUploadThroughAProxy(t *testing.T) {
	for _, method := range []string{http.MethodPost, http.MethodPut} {
		overBoth(t, func(t *testing.T, client *http.Client) {
			var got []byte
			url, p := serve(t, false, func(_ http.ResponseWriter, r *http.Request) { got, _ = io.ReadAll(r.Body) })
			upload := func(ctx context.Context, pause io.Reader) error {
				return forward(ctx, newProxy(client, url), method, "/files", io.MultiReader(bytes.NewBufferString("a"), pause, bytes.NewBufferString("b")))
			}
			quickCalls(t, func(ctx context.Context, _ string) error { return upload(ctx, http.NoBody) })
			require.NoError(t, upload(t.Context(), pausing{}))
			assert.Equal(t, "ab", string(got))
			assert.Equal(t, 51, p.requests())
		})
	}
}

// eventStream sends each event after a pause.
func eventStream(pause time.Duration, events ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for _, event := range events {
			time.Sleep(pause)
			_, _ = io.WriteString(w, event+"\n\n")
			_ = http.NewResponseController(w).Flush()
		}
	}
}

func TestEventsOfACompletionComeAsTheyAreSent(t *testing.T) {
	const pause = 40 * time.Second
	overBoth(t, func(t *testing.T, client *http.Client) {
		url, p := serve(t, true, eventStream(pause, `data: {"id":"1"}`, `data: {"id":"2"}`, `data: [DONE]`))
		chats, began := openai.NewChatCompletionService(openaiOptions(client, url, true)...), time.Now()
		stream := chats.NewStreaming(t.Context(), chat(idOf(1)))
		defer stream.Close()
		got := map[string]time.Duration{}
		for stream.Next() {
			got[stream.Current().ID] = time.Since(began)
		}
		require.NoError(t, stream.Err())
		assert.Equal(t, map[string]time.Duration{"1": pause, "2": 2 * pause}, got)
		assert.Equal(t, 1, p.requests())
	})
	overBoth(t, func(t *testing.T, client *http.Client) {
		url, p := serve(t, true, eventStream(pause, "event: message_start\n"+`data: {"type":"message_start","message":{"id":"1"}}`,
			"event: ping\ndata: {}", "event: message_stop\n"+`data: {"type":"message_stop"}`))
		c, began := newAnthropic(client, url, true), time.Now()
		stream := c.Messages.NewStreaming(t.Context(), message(idOf(1)))
		defer stream.Close()
		got := map[string]time.Duration{}
		for stream.Next() {
			got[stream.Current().Type] = time.Since(began)
		}
		require.NoError(t, stream.Err())
		assert.Equal(t, map[string]time.Duration{"message_start": pause, "message_stop": 3 * pause}, got)
		assert.Equal(t, 1, p.requests())
	})
}

// receiveAll returns the texts of a Connect server stream.
func receiveAll(t *testing.T, client *http.Client, url string, options ...connect.ClientOption) (got []string) {
	stream, err := connect.NewClient[text, text](client, url+procedure, options...).CallServerStream(t.Context(), connect.NewRequest(new(text)))
	require.NoError(t, err)
	defer stream.Close()
	for stream.Receive() {
		got = append(got, stream.Msg().GetValue())
	}
	require.NoError(t, stream.Err())
	return got
}

// quiet is how long the streams below say nothing.
const quiet = 10 * time.Minute

func TestQuietConnectStream(t *testing.T) {
	for _, protocol := range []connect.ClientOption{connect.WithClientOptions(), connect.WithGRPC(), connect.WithGRPCWeb()} {
		overBoth(t, func(t *testing.T, client *http.Client) {
			url := newHost(t).serve(t, true, connect.NewServerStreamHandlerSimple(procedure,
				func(_ context.Context, _ *text, stream *connect.ServerStream[text]) error {
					for _, word := range []string{"late", "later"} {
						time.Sleep(quiet)
						_ = stream.Send(wrapperspb.String(word))
					}
					return nil
				}))
			assert.Equal(t, []string{"late", "later"}, receiveAll(t, client, url, protocol))
		})
	}
}

// grpcServer starts a grpc-go server in memory, which hangs up on a client that pings too often.
func grpcServer(t *testing.T, handler grpc.StreamHandler) string {
	h := newHost(t)
	server := grpc.NewServer(grpc.UnknownServiceHandler(handler), grpc.WaitForHandlers(true),
		grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{certificate}})))
	go func() { _ = server.Serve(h) }()
	t.Cleanup(server.Stop)
	return "https://" + h.name
}

func TestQuietStreamFromAGRPCServer(t *testing.T) {
	overBoth(t, func(t *testing.T, client *http.Client) {
		url := grpcServer(t, func(_ any, stream grpc.ServerStream) error {
			_ = stream.SendMsg(wrapperspb.String("early"))
			time.Sleep(quiet)
			return stream.SendMsg(wrapperspb.String("late"))
		})
		assert.Equal(t, []string{"early", "late"}, receiveAll(t, client, url, connect.WithGRPC()))
	})
}

func TestQuietWebsocket(t *testing.T) {
	overBoth(t, func(t *testing.T, client *http.Client) {
		backend, p := serve(t, false, websocketSDK.answer)
		for _, url := range []string{backend, newHost(t).serve(t, false, newProxy(client, backend))} {
			conn, err := dialWebsocket(t.Context(), client, url)
			require.NoError(t, err)
			for range 3 {
				require.NoError(t, echo(t.Context(), conn, "still there"))
				time.Sleep(time.Hour)
			}
			require.NoError(t, conn.CloseNow())
		}
		assert.Equal(t, 2, p.requests())
	})
}
