package main

import (
	"context"
	"flag"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/resilient/resilient/internal/testutil/pgtest"
)

var postgres = flag.Bool("postgres", false, "run the drill on PostgreSQL")

// pooled returns a way to open a pool of 10 connections, whose queries take 20 ms.
func pooled(ctx context.Context, url string) target {
	return func() (call, func(), error) {
		pool, err := pgxpool.New(ctx, url+"&pool_max_conns=10")
		if err != nil {
			return nil, nil, err
		}
		query := func(ctx context.Context) error {
			_, err := pool.Exec(ctx, "select pg_sleep(0.02)")
			return err
		}
		var connect errgroup.Group
		for range 10 {
			connect.Go(func() error { return query(ctx) })
		}
		if err := connect.Wait(); err != nil {
			pool.Close()
			return nil, nil, err
		}
		return query, pool.Close, nil
	}
}

// TestPostgres is a drill. It is a test so that it can start a server.
func TestPostgres(t *testing.T) {
	if !*postgres {
		t.Skip("it takes 20 s and rewrites the drills page: run it with -postgres")
	}
	t.Chdir("..") // where the other drills run, and -docs counts from
	const onset = 3 * time.Second
	d := drill{
		id: "postgres", title: "A spike on PostgreSQL",
		about: "A pgx pool of 10 runs queries of 20ms on a real server. Calls go from 280 a second to 700, for 5s.",
		usual: 280, rate: 700, onset: onset, lasts: 5 * time.Second, span: onset + 12*time.Second,
		target: pooled(t.Context(), pgtest.Start(t).URL), contenders: field(2000), columns: []column{succeeded, p99},
	}
	runs, err := perform(d)
	require.NoError(t, err)
	require.NoError(t, publish(d, runs, overTime(runs)))
	require.Equal(t, runs[1].share(false), runs[0].share(false), "we finish what a bare client does")
}
