package resilientgrpc_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	pb "google.golang.org/grpc/interop/grpc_testing"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientgrpc"
	"github.com/resilient/resilient/timeout"
)

var message = &pb.StreamingOutputCallResponse{}

func TestStreamOutlivesTheLimitAndCountsAgainstAGivenOne(t *testing.T) {
	const messages = 20
	s := (&service{stream: func(s serverStream, _ int64) error {
		_, limited := s.Context().Deadline()
		assert.False(t, limited)
		for range messages {
			time.Sleep(100 * time.Millisecond)
			_ = s.Send(message)
		}
		return nil
	}}).start(t)
	c := s.protected(t, safe, "timeout.limit=100ms", "bulkhead.limit=1")
	c.conn.Connect()
	eventually(t, func() bool { return c.conn.GetState() == connectivity.Ready })
	stream, err := c.FullDuplexCall(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, c.stats(streamMethod).Streams)
	_, err = c.FullDuplexCall(t.Context())
	require.ErrorIs(t, err, bulkhead.ErrFull)
	for range messages {
		_, err = stream.Recv()
		require.NoError(t, err)
	}
	_, err = stream.Recv()
	assert.Equal(t, io.EOF, err)
	assert.Zero(t, c.stats(streamMethod).Streams)
	assert.Zero(t, c.stats(streamMethod).InFlight)
}

func TestStreamThatFailsAfterItsFirstMessageIsNotRetried(t *testing.T) {
	s := (&service{stream: func(s serverStream, _ int64) error {
		s.SetTrailer(metadata.Pairs("why", "restart"))
		_ = s.Send(message)
		return errBusy
	}}).start(t)
	var trailer metadata.MD
	var finished []error
	stream, err := s.protected(t, safe, "hedge.enabled=true", "hedge.delay=1ns").
		FullDuplexCall(t.Context(), grpc.Trailer(&trailer), grpc.OnFinish(func(err error) { finished = append(finished, err) }))
	require.NoError(t, err)
	_, err = stream.Recv()
	require.NoError(t, err)
	_, err = stream.Recv()
	require.ErrorIs(t, err, errBusy)
	assert.EqualValues(t, 1, s.hits.Load())
	assert.Equal(t, []string{"restart"}, trailer["why"])
	assert.Equal(t, []error{err}, finished)
}

func TestCallersContextEndsAStream(t *testing.T) {
	s := (&service{stream: func(s serverStream, _ int64) error { <-s.Context().Done(); return nil }}).start(t)
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := s.protected(t, safe).FullDuplexCall(ctx)
	require.NoError(t, err)
	cancel()
	_, err = stream.Recv()
	assert.Equal(t, codes.Canceled, status.Code(err))
}

func TestOpeningIsRetriedOnlyForMarkedMethods(t *testing.T) {
	for attempts, o := range map[int]resilientgrpc.Options{1: {}, 3: safe} {
		opened, finishes := 0, 0
		_, err := intercept(t, o).Stream(t.Context(), &grpc.StreamDesc{}, nil, streamMethod,
			func(_ context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				opened++
				writeOutputs(opts, nil)
				return nil, errBusy
			}, grpc.OnFinish(func(error) { finishes++ }))
		require.ErrorIs(t, err, errBusy)
		assert.Equal(t, attempts, opened)
		assert.Equal(t, 1, finishes)
	}
}

func TestStreamThatOpensLateIsEndedAndWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var header metadata.MD
		var ended atomic.Int64
		_, err := intercept(t, safe).Stream(t.Context(), &grpc.StreamDesc{}, nil, streamMethod,
			func(ctx context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
				time.Sleep(time.Hour)
				context.AfterFunc(ctx, func() { writeOutputs(opts, metadata.Pairs("late", "yes")); ended.Add(1) })
				return stubStream{}, nil
			}, grpc.Header(&header))
		assert.Equal(t, codes.DeadlineExceeded, status.Code(err))
		require.ErrorIs(t, err, timeout.ErrExceeded)
		time.Sleep(2 * time.Hour)
		assert.EqualValues(t, 3, ended.Load())
		assert.Empty(t, header)
	})
}

// stubStream returns err from every method.
type stubStream struct {
	grpc.ClientStream
	err error
}

func (s stubStream) RecvMsg(any) error            { return s.err }
func (s stubStream) SendMsg(any) error            { return s.err }
func (s stubStream) Header() (metadata.MD, error) { return nil, s.err }

func TestStreamsContextIsReleasedWhenAndOnlyWhenItEnds(t *testing.T) {
	recv := func(s grpc.ClientStream) error { return s.RecvMsg(nil) }
	send := func(s grpc.ClientStream) error { return s.SendMsg(nil) }
	header := func(s grpc.ClientStream) error { _, err := s.Header(); return err }
	for name, c := range map[string]struct {
		use            func(grpc.ClientStream) error
		err            error
		oneReply, ends bool
	}{
		"a message":        {use: recv},
		"the only message": {use: recv, oneReply: true, ends: true},
		"the end":          {use: recv, err: io.EOF, ends: true},
		"EOF on send":      {use: send, err: io.EOF},
		"failed send":      {use: send, err: errBusy, ends: true},
		"failed header":    {use: header, err: errBusy, ends: true},
	} {
		var kept context.Context
		stream := command.Must(intercept(t, safe).Stream(t.Context(), &grpc.StreamDesc{ServerStreams: !c.oneReply}, nil, streamMethod,
			func(ctx context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
				kept = ctx
				return stubStream{err: c.err}, nil
			}))
		assert.Equal(t, c.err, c.use(stream), name)
		assert.Equal(t, c.ends, kept.Err() != nil, name)
	}
}
