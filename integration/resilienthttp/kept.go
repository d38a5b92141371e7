package resilienthttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	// maxKept is the most that is kept of one body, and maxKeptInAll of a client's.
	maxKept      = 1 << 20
	maxKeptInAll = 64 << 20
	// firstKept is the room that a body of unknown length starts with.
	firstKept = 4 << 10
)

var errBodySpent = errors.New("the request's body has no GetBody, and was not kept whole")

// keptBody is a request's body that has no GetBody. Each attempt reads it through a
// loan: first what is kept, and then the source, which is never read ahead.
//
// Invariant: until the body is spent, data is all that the source has given. Once it
// is spent, nothing is kept, and only its owner may read on. A body with no room is
// spent by its first read, so until then it can still serve another attempt.
type keptBody struct {
	source io.ReadCloser
	room   int           // how far data may grow
	step   int           // its first size
	inAll  *atomic.Int64 // the sizes of all of the client's

	mu      sync.Mutex
	changed sync.Cond
	data    []byte
	err     error   // with which the source ended
	loans   []*loan // that are open
	owner   *loan
	filling bool // a read of the source into data is under way
	spent   bool
	over    bool // no further loan will be made
	closed  bool
}

// newKeptBody keeps req's body only if it may be sent again and may fit. The room has
// a spare byte for the read that finds the end.
func newKeptBody(req *http.Request, repeats bool, inAll *atomic.Int64) *keptBody {
	b := &keptBody{source: req.Body, inAll: inAll}
	b.changed.L = &b.mu
	switch {
	case !repeats || req.ContentLength > maxKept:
	case req.ContentLength > 0:
		b.room, b.step = int(req.ContentLength)+1, int(req.ContentLength)+1
	default:
		b.room, b.step = maxKept+1, firstKept
	}
	return b
}

// isSpent reports whether the body cannot be sent again. A nil one has a GetBody.
func (b *keptBody) isSpent() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent
}

// isBroken reports whether reading the body failed, which is no fault of the host.
func (b *keptBody) isBroken() bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.err != nil && b.err != io.EOF //nolint:errorlint // a wrapped one is not a clean end
}

func (b *keptBody) lend() (*loan, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent || b.over {
		return nil, errBodySpent
	}
	l := &loan{body: b}
	b.loans = append(b.loans, l)
	return l, nil
}

// end says that the call is over. Only the loan of the response that the caller got,
// if there is one, may still be on its way.
func (b *keptBody) end(answered *loan) {
	b.mu.Lock()
	defer b.unlock()
	b.over = true
	b.loans = slices.DeleteFunc(b.loans, func(l *loan) bool { return l != answered })
}

// unlock lets go of what nobody can need any more, and of the lock.
func (b *keptBody) unlock() {
	unread := func(l *loan) bool { return b.filling || l.at < len(b.data) }
	if b.over && !b.spent && !slices.ContainsFunc(b.loans, unread) {
		b.spend(nil)
		if len(b.loans) > 0 {
			b.owner = b.loans[0]
		}
	}
	closes := b.spent && !b.closed && !slices.Contains(b.loans, b.owner)
	b.closed = b.closed || closes
	b.mu.Unlock()
	b.changed.Broadcast()
	if closes {
		_ = b.source.Close() // which also frees a read that is blocked
	}
}

func (b *keptBody) spend(owner *loan) {
	b.inAll.Add(-int64(cap(b.data)))
	b.data, b.spent, b.owner = nil, true, owner
}

// makeRoom reports whether data can take another byte.
func (b *keptBody) makeRoom() bool {
	if len(b.data) < cap(b.data) {
		return true
	}
	size := min(max(b.step, 2*cap(b.data)), b.room)
	more := int64(size - cap(b.data))
	if more == 0 {
		return false
	}
	if b.inAll.Add(more) > maxKeptInAll {
		b.inAll.Add(-more)
		return false
	}
	b.data = append(make([]byte, 0, size), b.data...)
	return true
}

// fill reads the source once into the spare end of data. It has a goroutine of its
// own, since a transport expects Close to interrupt a Read, and to close the source
// would rule out the next attempt.
func (b *keptBody) fill(spare []byte) {
	n, err := b.source.Read(spare)
	b.mu.Lock()
	defer b.unlock()
	b.filling = false
	if !b.spent {
		b.data, b.err = b.data[:len(b.data)+n], err
	}
}

// loan is one attempt's reading of a keptBody.
type loan struct {
	body   *keptBody
	at     int // in data
	parked bool
}

func (l *loan) Read(p []byte) (int, error) {
	b := l.body
	n, direct, err := l.readKept(p)
	if !direct {
		return n, err
	}
	n, err = b.source.Read(p)
	if err != nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		if !b.closed {
			b.err = err
		}
	}
	return n, err
}

// readKept reads from what is kept, or else says that l is to read the source itself.
func (l *loan) readKept(p []byte) (n int, direct bool, err error) {
	b := l.body
	b.mu.Lock()
	defer b.unlock()
	for {
		switch {
		case !slices.Contains(b.loans, l):
			return 0, false, http.ErrBodyReadAfterClose
		case b.spent && b.owner != l:
			return 0, false, errBodySpent
		case l.at < len(b.data) || len(p) == 0:
			n = copy(p, b.data[min(l.at, len(b.data)):])
			l.at += n
			return n, false, nil
		case b.spent || b.err != nil:
			return 0, b.err == nil, b.err
		case b.filling:
			b.changed.Wait()
		case !b.over && b.makeRoom():
			b.filling = true
			go b.fill(b.data[l.at:min(l.at+len(p), cap(b.data))])
		case l.parked && !b.over:
			b.changed.Wait()
		default:
			b.spend(l)
		}
	}
}

// park keeps an attempt that has failed, but is still sending, from spending the body
// while the next one is being decided on. It also takes a nil loan.
func (l *loan) park() {
	if l != nil {
		l.body.mu.Lock()
		defer l.body.mu.Unlock()
		l.parked = true
	}
}

// reopen takes back the closing of a loan that has given nothing, until ctx ends: net/http
// closes a body only once. It also takes a nil loan.
func (l *loan) reopen(ctx context.Context) {
	if l == nil {
		return
	}
	b := l.body
	b.mu.Lock()
	defer b.mu.Unlock()
	if l.at == 0 && !b.spent && !b.over && !slices.Contains(b.loans, l) {
		b.loans = append(b.loans, l)
		context.AfterFunc(ctx, func() { _ = l.Close() })
	}
}

// Close leaves the source open for as long as another attempt could use it. It also
// takes a nil loan.
func (l *loan) Close() error {
	if l != nil {
		l.body.mu.Lock()
		defer l.body.unlock()
		l.body.loans = slices.DeleteFunc(l.body.loans, func(other *loan) bool { return other == l })
	}
	return nil
}
