package resilienthttp

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"encoding/json"
	"io"
	"net/http"
	"net/textproto"
	"strings"

	"github.com/resilient/resilient/internal/httpx"
)

// gRPC, and a stream of Connect, answer 200 whatever happens, and give the status at
// the end: in trailers, or for gRPC-Web and Connect in a last frame of the body.

const (
	// A frame begins with a byte of flags, and four of length.
	frameHeader                                = 5
	compressedFlag, connectEndFlag, webEndFlag = 0x01, 0x02, 0x80
	// maxLastFrame is how much of a last frame is looked at.
	maxLastFrame = 64 << 10
)

func isGRPC(contentType string) bool { return strings.HasPrefix(contentType, "application/grpc") }

// rpcError is a call of gRPC or Connect that ended with this code.
type rpcError string

func (e rpcError) Error() string { return "the RPC ended with " + string(e) }

// rpcEnd finds how a call ends, in the body that its caller reads.
type rpcEnd struct {
	resp    *http.Response
	endFlag byte   // that marks the last frame; 0 if the trailers have the status
	header  []byte // of the current frame
	left    int64  // of its content
	last    []byte // the content of the last frame
}

// newRPCEnd returns nil unless resp is of a protocol that gives its status at the end.
func newRPCEnd(resp *http.Response, contentType string) *rpcEnd {
	switch {
	case strings.HasPrefix(contentType, "application/connect+"):
		return &rpcEnd{resp: resp, endFlag: connectEndFlag}
	case !isGRPC(contentType):
		return nil
	case strings.HasPrefix(contentType, "application/grpc-web") && !strings.HasPrefix(contentType, "application/grpc-web-text"):
		return &rpcEnd{resp: resp, endFlag: webEndFlag}
	}
	return &rpcEnd{resp: resp}
}

// follow is given the result of each read. It returns the call's failure once it has seen one.
func (e *rpcEnd) follow(data []byte, err error) error {
	code := ""
	if e.endFlag != 0 && e.endsLastFrame(data) {
		code = e.codeInLastFrame()
	} else if err == io.EOF { //nolint:errorlint // a wrapped one is not a clean end
		code = httpx.RPCCode(e.resp.Trailer)
	}
	if httpx.OfRPC(code).Kind == httpx.Answer {
		return nil
	}
	return rpcError(code)
}

func (e *rpcEnd) endsLastFrame(data []byte) bool {
	for len(data) > 0 {
		if len(e.header) < frameHeader {
			n := min(frameHeader-len(e.header), len(data))
			e.header, data = append(e.header, data[:n]...), data[n:]
			if len(e.header) < frameHeader {
				break
			}
			e.left = int64(binary.BigEndian.Uint32(e.header[1:]))
		}
		n, isLast := min(e.left, int64(len(data))), e.header[0]&e.endFlag != 0
		if isLast && len(e.last) < maxLastFrame {
			e.last = append(e.last, data[:n]...)
		}
		e.left, data = e.left-n, data[n:]
		if e.left == 0 && isLast {
			return true
		} else if e.left == 0 {
			e.header = e.header[:0]
		}
	}
	return false
}

// codeInLastFrame returns "" for a frame that it cannot read.
func (e *rpcEnd) codeInLastFrame() string {
	endFlag, content := e.endFlag, io.Reader(bytes.NewReader(e.last))
	e.endFlag = 0
	if e.header[0]&compressedFlag != 0 {
		plain, err := gzip.NewReader(content)
		if err != nil {
			return ""
		}
		content = io.LimitReader(plain, maxLastFrame)
	}
	if endFlag == webEndFlag {
		trailer, _ := textproto.NewReader(bufio.NewReader(content)).ReadMIMEHeader() // it has no blank line at its end
		return httpx.RPCCode(http.Header(trailer))
	}
	var end struct{ Error struct{ Code string } }
	_ = json.NewDecoder(content).Decode(&end)
	return end.Error.Code
}
