package resilientgrpc_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/retrypolicy"
)

type (
	streamRequest = pb.StreamingOutputCallRequest
	streamReply   = pb.StreamingOutputCallResponse
	echoStatus    = pb.EchoStatus
)

func say(text string) *streamRequest { return &streamRequest{Payload: &pb.Payload{Body: []byte(text)}} }

// echo sends back each message.
func echo(s serverStream, _ int64) error {
	for {
		req, err := s.Recv()
		if err == nil {
			err = s.Send(&streamReply{Payload: req.GetPayload()})
		}
		if err != nil {
			return nil
		}
	}
}

// converse sends words, in one message that it reuses, and then reads to the end.
func converse(ctx context.Context, c *guarded, words ...string) ([]string, error) {
	stream, err := c.FullDuplexCall(ctx)
	if err != nil {
		return nil, err
	}
	req := say("")
	for _, word := range words {
		req.Payload.Body = append(req.Payload.Body[:0], word...)
		if stream.Send(req) != nil {
			break
		}
	}
	_ = stream.CloseSend()
	return readAll(stream)
}

func readAll(stream interface{ Recv() (*streamReply, error) }) (words []string, _ error) {
	for {
		got, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return words, nil
		}
		if err != nil {
			return words, err
		}
		words = append(words, string(got.GetPayload().GetBody()))
	}
}

// failTwice reads a whole request before each of two failures, and then echoes.
func failTwice(s serverStream, n int64) error {
	if n > 2 {
		return echo(s, n)
	}
	for {
		if _, err := s.Recv(); err != nil {
			return errBusy
		}
	}
}

func TestStreamIsRetriedWithWhatItHasSent(t *testing.T) {
	s := (&service{stream: failTwice}).start(t)
	got, err := converse(t.Context(), s.protected(t, safe), "one", "", "two")
	require.NoError(t, err)
	assert.Equal(t, []string{"one", "", "two"}, got)
}

func TestStreamIsNotRetriedUnlessItIsSafeAndCanBeReplayed(t *testing.T) {
	for word, o := range map[string]resilientgrpc.Options{"short": {}, strings.Repeat("long", 70<<10): safe} {
		s := (&service{stream: failTwice}).start(t)
		_, err := converse(t.Context(), s.protected(t, o), word)
		require.ErrorIs(t, err, errBusy)
		assert.EqualValues(t, 1, s.hits.Load())
	}
}

func (s *service) StreamingOutputCall(_ *streamRequest, stream pb.TestService_StreamingOutputCallServer) error {
	n := strconv.FormatInt(s.hits.Add(1), 10)
	stream.SetTrailer(metadata.Pairs("n", n))
	if n != "3" {
		return errBusy
	}
	_ = stream.SetHeader(metadata.Pairs("n", n))
	return stream.Send(message)
}

func TestCallerSeesOnlyTheLastAttemptOfAStream(t *testing.T) {
	for _, attempts := range []string{"2", "3"} {
		var trailer metadata.MD
		var finished []error
		stream, err := new(service).start(t).protected(t, safe, "retry.max_attempts="+attempts).StreamingOutputCall(t.Context(), say("a"),
			grpc.Trailer(&trailer), grpc.OnFinish(func(err error) { finished = append(finished, err) }))
		require.NoError(t, err)
		header, err := stream.Header()
		require.NoError(t, err)
		got, err := readAll(stream)
		if attempts == "3" {
			require.NoError(t, err)
			assert.Len(t, got, 1)
			assert.Equal(t, []string{"3"}, header["n"])
		} else {
			require.ErrorIs(t, err, retrypolicy.ErrExhausted)
			assert.Equal(t, "busy", status.Convert(err).Message())
			assert.Nil(t, header)
		}
		assert.Equal(t, []string{attempts}, trailer["n"])
		assert.Equal(t, trailer, stream.Trailer())
		assert.Equal(t, []error{err}, finished)
	}
}

func TestWhateverTheCallerIsGivenCommitsTheStream(t *testing.T) {
	for sent, look := range map[int64][]func(grpc.ClientStream){
		3: {func(grpc.ClientStream) {}}, // headers that it never asked for do not
		1: {func(s grpc.ClientStream) { _, _ = s.Header() }, func(s grpc.ClientStream) { s.Context() }},
	} {
		for _, look := range look {
			s := (&service{stream: func(s serverStream, _ int64) error { _ = s.SendHeader(nil); return errBusy }}).start(t)
			stream := command.Must(s.protected(t, safe).FullDuplexCall(t.Context()))
			look(stream)
			_, err := stream.Recv()
			assert.Equal(t, codes.Unavailable, status.Code(err))
			assert.Equal(t, sent, s.hits.Load())
		}
	}
}

// Whenever attempts fail, and whoever notices first, a stream that succeeds has
// carried each message once and in order.
func TestRetriedStreamIsWholeOrFails(t *testing.T) {
	for seed := range uint64(150) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			count, failures, failAfter := 1+random.IntN(8), random.Int64N(3), random.IntN(9)
			headers, pause, readEarly := random.IntN(3) == 0, time.Duration(random.IntN(2)), random.IntN(2) == 0
			s := &service{stream: func(s serverStream, n int64) error {
				if headers {
					_ = s.SendHeader(nil)
				}
				var all []byte
				for i := 0; n > failures || i < failAfter; i++ {
					req, err := s.Recv()
					if err != nil {
						break
					}
					all = append(all, req.GetPayload().GetBody()...)
				}
				if n <= failures {
					return errBusy
				}
				return s.Send(&streamReply{Payload: &pb.Payload{Body: all}})
			}}
			stream := command.Must(s.inMemory(t).protected(t, safe).FullDuplexCall(t.Context()))
			var sender sync.WaitGroup
			var sendErr error
			sender.Go(func() {
				for i := 0; i < count && sendErr == nil; i++ {
					time.Sleep(pause)
					sendErr = stream.Send(say(strconv.Itoa(i)))
				}
				_ = stream.CloseSend()
			})
			if !readEarly {
				sender.Wait()
			}
			got, err := readAll(stream)
			sender.Wait()
			if sendErr != nil {
				assert.True(t, headers, "seed %d: with no headers, a sender can tell why the attempt ended", seed)
				assert.Equal(t, codes.Unavailable, status.Code(err), "seed %d", seed)
				return
			}
			require.NoError(t, err, "seed %d", seed)
			assert.Equal(t, []string{"012345678"[:count]}, got, "seed %d", seed)
		})
	}
}

func TestMessageAllocatesNothing(t *testing.T) {
	for _, o := range []resilientgrpc.Options{safe, {}} {
		stream := command.Must(intercept(t, o, "timeout.idle=1m").Stream(t.Context(), &grpc.StreamDesc{ServerStreams: true, ClientStreams: true}, nil, streamMethod,
			func(context.Context, *grpc.StreamDesc, *grpc.ClientConn, string, ...grpc.CallOption) (grpc.ClientStream, error) {
				return stubStream{}, nil
			}))
		req := say("a")
		assert.Zero(t, testing.AllocsPerRun(1000, func() { _ = stream.SendMsg(req) }), "while it is kept for a retry")
		assert.Zero(t, testing.AllocsPerRun(1000, func() { _, _ = stream.RecvMsg(message), stream.SendMsg(req) }))
	}
}
