package resilientgrpc

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"

	"github.com/resilient/resilient/integration/internal/adapter"
)

const (
	// reconnectWindow covers gRPC's first back-off after a failed dial, which is
	// one second, and the handshake that follows.
	reconnectWindow = 1250 * time.Millisecond
	// lookEvery is how often at most the servers of a link are checked for silence.
	lookEvery = 100 * time.Millisecond
)

// links has a link for each grpc.ClientConn, for as long as that is in use.
type links struct {
	byConn    sync.Map             // from weak.Pointer[grpc.ClientConn] to *link
	first     atomic.Pointer[link] // spares most programs the lookup
	made      atomic.Uint64
	redialers redialers
}

func (ls *links) of(cc *grpc.ClientConn) *link {
	first := ls.first.Load()
	if first != nil && cc != nil && first.conn.Value() == cc {
		return first
	}
	l := ls.find(cc)
	if cc != nil && (first == nil || first.conn.Value() == nil) {
		ls.first.Store(l)
	}
	return l
}

func (ls *links) find(cc *grpc.ClientConn) *link {
	key := weak.Make(cc)
	found, known := ls.byConn.Load(key)
	if !known {
		found, known = ls.byConn.LoadOrStore(key, &link{
			conn: key, number: ls.made.Add(1), target: public(targetOf(cc)), epoch: time.Now(), redialers: &ls.redialers,
		})
	}
	if !known && cc != nil {
		runtime.AddCleanup(cc, ls.byConn.Delete, any(key))
	}
	return found.(*link)
}

// link is what calls have shown about the network beneath a grpc.ClientConn. Its
// times are offsets from epoch.
type link struct {
	conn      weak.Pointer[grpc.ClientConn]
	number    uint64 // tells it from other links to the same target
	target    string // with no secrets
	epoch     time.Time
	redialers *redialers

	servers  adapter.Silence[address]
	nextLook atomic.Int64
	// windowEnd is the end of reconnectWindow in an outage, and zero otherwise.
	windowEnd atomic.Int64
}

func (l *link) now() time.Duration { return time.Since(l.epoch) }

// connected notes that a call has reached a server.
func (l *link) connected() {
	if l.windowEnd.Load() != 0 {
		l.windowEnd.Store(0)
	}
}

// refused notes that a call has found no connection.
func (l *link) refused() { l.windowEnd.CompareAndSwap(0, int64(l.now()+reconnectWindow)) }

// down reports whether calls have found no connection, and none has had one since.
func (l *link) down() bool { return l.windowEnd.Load() != 0 }

// awaitReconnection waits, at the start of an outage, until gRPC has dialed once
// more. Until then each call would fail, though the server may long be back. It
// takes no more than most, nor than half of the time that ctx has left.
func (l *link) awaitReconnection(ctx context.Context, cc *grpc.ClientConn, most time.Duration) {
	wait := min(most, time.Duration(l.windowEnd.Load())-l.now())
	if deadline, limited := ctx.Deadline(); limited {
		wait = min(wait, time.Until(deadline)/2)
	}
	if wait <= 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	cc.WaitForStateChange(ctx, connectivity.TransientFailure)
}

// replaceSilent makes cc dial each silent server anew. It comes before an attempt,
// so that the attempt already takes the new connection.
func (l *link) replaceSilent(cc *grpc.ClientConn) {
	now, next := l.now(), l.nextLook.Load()
	if int64(now) < next || !l.nextLook.CompareAndSwap(next, int64(now+lookEvery)) || cc == nil {
		return
	}
	for server := range l.servers.TakeSilent(now) {
		l.redialers.redial(cc.CanonicalTarget(), server.String())
	}
}
