package resilientgrpc

import (
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// defaultReplayLimit is gRPC's own default for grpc.MaxRetryRPCBufferSize.
	defaultReplayLimit = 256 << 10
	// messageOverhead is what each message costs beside its bytes.
	messageOverhead = 8
)

// replay is what a stream has sent, kept for another attempt. It holds encoded
// copies, since callers reuse messages. It only ever grows, so a copy of it can be
// read while the original is added to.
type replay struct {
	messageType protoreflect.MessageType
	bytes       []byte
	ends        []int // where each message ends in bytes
	limit       int
	closed      bool // CloseSend was called
}

func newReplay(opts []grpc.CallOption) replay {
	r := replay{limit: defaultReplayLimit}
	for _, o := range opts {
		if o, ok := o.(grpc.MaxRetryRPCBufferSizeCallOption); ok {
			r.limit = o.MaxRetryRPCBufferSize
		}
	}
	return r
}

// add keeps a copy of m, and reports whether it could.
func (r *replay) add(m any) bool {
	messageType := typeOf(m)
	if messageType == nil || r.messageType != nil && messageType.Descriptor() != r.messageType.Descriptor() {
		return false
	}
	message := m.(proto.Message)
	if len(r.bytes)+proto.Size(message)+(len(r.ends)+1)*messageOverhead > r.limit {
		return false
	}
	bytes, err := proto.MarshalOptions{}.MarshalAppend(r.bytes, message)
	if err != nil {
		return false
	}
	r.messageType, r.bytes, r.ends = messageType, bytes, append(r.ends, len(bytes))
	return true
}

// send sends everything on a new stream. If that has ended meanwhile, its reader
// will learn why.
func (r *replay) send(to grpc.ClientStream) error {
	start := 0
	for _, end := range r.ends {
		message := r.messageType.New().Interface()
		err := proto.Unmarshal(r.bytes[start:end], message)
		if err == nil {
			err = to.SendMsg(message)
		}
		if err == io.EOF { //nolint:errorlint // gRPC returns it bare
			return nil
		}
		if err != nil {
			return err
		}
		start = end
	}
	if r.closed {
		return to.CloseSend()
	}
	return nil
}
