package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/resilient/resilient/internal/clock"
)

const (
	// A request's time is divided into this many parts, and each part that passes
	// without an answer starts another attempt.
	raceParts = 8
	// leastRaceGap leaves the time to connect, however short the lease.
	leastRaceGap = 100 * time.Millisecond
)

// race makes a request that is safe to repeat, and returns the first success or
// the first attempt's error. While there is neither it also tries new connections,
// each time beginning with another host, so that silent ones cost no lease.
//
// No attempt is cut short for another. While a new connection awaits its answer, the
// server is reachable and at worst slow, and it gets no more.
func race[T any](ctx context.Context, p *pool, request func(context.Context, *pgx.Conn) (T, error)) (T, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	gap := time.NewTicker(max(min(clock.Left(ctx), networkTimeout)/raceParts, leastRaceGap))
	defer gap.Stop()

	type result struct {
		value T
		err   error
	}
	results := make(chan result, raceParts)
	first := make(chan result, 1)
	go func() {
		var r result
		r.err = p.use(ctx, func(conn *pgx.Conn) (err error) {
			r.value, err = request(ctx, conn)
			return err
		})
		first <- r
	}()

	for attempt := 1; ; attempt++ {
		select {
		case r := <-first:
			return r.value, r.err
		case r := <-results:
			return r.value, nil
		case <-gap.C:
		}
		if attempt >= raceParts || p.racing.Load() > 0 {
			continue
		}
		p.useNew(ctx, attempt, func(conn *pgx.Conn) {
			p.racing.Add(1)
			defer p.racing.Add(-1)
			if value, err := request(ctx, conn); err == nil {
				results <- result{value: value}
			}
		})
	}
}

// useNew makes a connection in the background, beginning with the nth host, and
// lends it to fn if that succeeds.
func (p *pool) useNew(ctx context.Context, n int, fn func(*pgx.Conn)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.closing.Go(func() {
		single := pool{config: startingAtHost(p.config, n)}
		defer single.close()
		_ = single.use(ctx, func(conn *pgx.Conn) error { // the first attempt tells of a failure
			fn(conn)
			return nil
		})
	})
}
