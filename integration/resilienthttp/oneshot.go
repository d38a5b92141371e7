package resilienthttp

import (
	"io"
	"net/http"
	"sync/atomic"
)

// oneShotBody is a request's body that has no GetBody.
type oneShotBody struct {
	body   io.ReadCloser
	closed atomic.Bool
	broken atomic.Bool // reading it failed, which is no fault of the host
}

func (b *oneShotBody) close() error {
	if b.closed.Swap(true) {
		return nil
	}
	return b.body.Close()
}

// loan is one attempt's use of a one-shot body. A transport closes a body even
// when it cannot connect, so a Close before any Read waits for the attempt's
// outcome: the body may yet serve the next attempt.
type loan struct {
	*oneShotBody
	state atomic.Uint32
}

const (
	unread   uint32 = iota
	spent           // the body is this attempt's for good
	returned        // it was closed or taken back unread
)

func (l *loan) Read(p []byte) (int, error) {
	if !l.settle(spent) {
		return 0, http.ErrBodyReadAfterClose
	}
	n, err := l.body.Read(p)
	if err != nil && err != io.EOF && !l.closed.Load() {
		l.broken.Store(true)
	}
	return n, err
}

func (l *loan) Close() error {
	if l.settle(returned) {
		return nil
	}
	return l.close()
}

// settle moves an unread loan to state, and reports whether it is in that state.
func (l *loan) settle(state uint32) bool {
	return l.state.CompareAndSwap(unread, state) || l.state.Load() == state
}

// These methods also take a nil loan, which stands for a body that can be replayed.

// takeBack frees the body for the next attempt, and reports whether it was unread.
func (l *loan) takeBack() bool { return l == nil || l.settle(returned) }

// keep rules out a next attempt, and carries out a Close that was put off.
func (l *loan) keep() {
	if l != nil && !l.settle(spent) {
		_ = l.close()
	}
}

func (l *loan) isBroken() bool { return l != nil && l.broken.Load() }
