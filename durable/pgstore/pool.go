package pgstore

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

var errClosed = errors.New("the store is closed")

// pool is a pgx pool that is replaced as a whole when one of its connections
// breaks. The others have probably shared its fate, and pgx would keep the place
// of a silent one occupied for 15 seconds.
type pool struct {
	config  *pgxpool.Config
	closing sync.WaitGroup // the generations that were retired, and the attempts of races
	racing  atomic.Int64   // the connections that races have made and are using

	mu      sync.Mutex
	current *generation // nil until one is needed
	closed  bool
}

type generation struct {
	*pgxpool.Pool
	inUse  context.Context // ends when it is retired
	cancel context.CancelFunc
}

func newGeneration(config *pgxpool.Config) (*generation, error) {
	connections, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		return nil, err
	}
	g := &generation{Pool: connections}
	g.inUse, g.cancel = context.WithCancel(context.Background())
	return g, nil
}

// use lends fn a connection.
func (p *pool) use(ctx context.Context, fn func(*pgx.Conn) error) error {
	g, pooled, err := p.acquire(ctx)
	if err != nil {
		return err
	}
	defer pooled.Release()
	err = fn(pooled.Conn())
	// After a fail-over, new connections may reach the new primary.
	if pooled.Conn().IsClosed() || codeOf(err) == readOnlyTransaction {
		p.retire(g)
	}
	return err
}

// acquire returns a connection that is not known to be broken.
func (p *pool) acquire(ctx context.Context) (*generation, *pgxpool.Conn, error) {
	for {
		g, err := p.generation()
		if err != nil {
			return nil, nil, err
		}
		pooled, err := g.acquire(ctx)
		switch {
		case err == nil && !pooled.Conn().IsClosed():
			return g, pooled, nil
		case err == nil: // it failed pingIfIdle
			p.retire(g)
			pooled.Release()
		case ctx.Err() != nil || g.inUse.Err() == nil:
			return nil, nil, err
		}
	}
}

// acquire stops waiting when g is retired.
func (g *generation) acquire(ctx context.Context) (*pgxpool.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.inUse, cancel)()
	return g.Acquire(ctx)
}

func (p *pool) generation() (_ *generation, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if p.current == nil {
		p.current, err = newGeneration(p.config)
	}
	return p.current, err
}

// retire closes g's connections as their requests end.
func (p *pool) retire(g *generation) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if g != nil && p.current == g {
		p.current = nil
		g.cancel()
		p.closing.Go(g.Close)
	}
}

// close returns when every connection is closed.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	g := p.current
	p.mu.Unlock()
	p.retire(g)
	p.closing.Wait()
}

// pingIfIdle takes the place of the pool's own ping, whose failure we would not
// learn of. A connection that fails it is closed.
func pingIfIdle(ctx context.Context, p pgxpool.ShouldPingParams) bool {
	if p.IdleDuration > time.Second {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = p.Conn.Ping(ctx)
	}
	return false
}
