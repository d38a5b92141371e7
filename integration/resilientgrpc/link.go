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
	"google.golang.org/grpc/peer"
)

const (
	// reconnectWindow covers gRPC's first back-off after a failed dial, which is
	// one second, and the handshake that follows.
	reconnectWindow = 1250 * time.Millisecond

	// A server whose calls have only timed out for firstSilence gets a new network
	// connection. While that does not help, the time doubles up to longestSilence.
	firstSilence   = 4 * time.Second
	longestSilence = 16 * time.Second
	// forgetSilence is how long a server that is no longer called is remembered.
	forgetSilence = 5 * time.Minute
)

// links has a link for each grpc.ClientConn, for as long as that is in use.
type links struct {
	byConn    sync.Map             // from weak.Pointer[grpc.ClientConn] to *link
	first     atomic.Pointer[link] // spares most programs the lookup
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
		found, known = ls.byConn.LoadOrStore(key, &link{conn: key, target: public(targetOf(cc)), redialers: &ls.redialers})
	}
	if !known && cc != nil {
		runtime.AddCleanup(cc, ls.byConn.Delete, any(key))
	}
	return found.(*link)
}

// link is what calls have shown about the network beneath a grpc.ClientConn.
type link struct {
	conn      weak.Pointer[grpc.ClientConn]
	target    string // with no secrets
	redialers *redialers

	// troubled is set while either field below holds something, so that calls on a
	// healthy link take no lock.
	troubled  atomic.Bool
	mu        sync.Mutex
	downSince time.Time           // since when calls have found no connection
	silent    map[string]*silence // by the server's address
}

// silence is a run of timeouts with no answer between them.
type silence struct {
	since, latest time.Time
	patience      time.Duration
}

// answered notes that server p has sent something.
func (l *link) answered(p *peer.Peer) {
	if !l.troubled.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.downSince = time.Time{}
	if p.Addr != nil {
		delete(l.silent, p.Addr.String())
	}
	l.forget(time.Now())
	l.troubled.Store(len(l.silent) > 0)
}

// refused notes that a call has found no connection.
func (l *link) refused() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.downSince.IsZero() {
		l.downSince = time.Now()
		l.troubled.Store(true)
	}
}

// awaitReconnection waits, at the start of an outage, until gRPC has dialed once
// more. Until then each call would fail, though the server may long be back. It
// takes no more than most, nor than half of the time that ctx has left.
func (l *link) awaitReconnection(ctx context.Context, cc *grpc.ClientConn, most time.Duration) {
	if !l.troubled.Load() {
		return
	}
	l.mu.Lock()
	wait := min(most, time.Until(l.downSince.Add(reconnectWindow)))
	l.mu.Unlock()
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

// unanswered notes that a call to server p has timed out, and replaces the network
// connection if nothing else has happened on it for a while.
func (l *link) unanswered(cc *grpc.ClientConn, p *peer.Peer) {
	if cc == nil || p.Addr == nil {
		return
	}
	address := p.Addr.String()
	tooLong := l.extendSilence(address, time.Now())
	if tooLong {
		l.redialers.redial(cc.CanonicalTarget(), address)
	}
}

// extendSilence reports whether the server's silence has lasted too long, and if
// so starts it anew.
func (l *link) extendSilence(address string, now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := l.silent[address]
	if s == nil {
		if l.silent == nil {
			l.silent = map[string]*silence{}
		}
		l.forget(now)
		s = &silence{since: now, patience: firstSilence}
		l.silent[address] = s
		l.troubled.Store(true)
	}
	s.latest = now
	if now.Sub(s.since) < s.patience {
		return false
	}
	s.since, s.patience = now, min(2*s.patience, longestSilence)
	return true
}

// forget drops the servers that are no longer called. The lock is held.
func (l *link) forget(now time.Time) {
	for address, s := range l.silent {
		if now.Sub(s.latest) > forgetSilence {
			delete(l.silent, address)
		}
	}
}
