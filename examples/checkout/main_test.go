package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/pgtest"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

// provider notes the orders that it has charged.
type provider struct {
	mu      sync.Mutex
	charged []string
}

func (p *provider) charge(_ context.Context, o order) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.charged = append(p.charged, o.ID)
	return nil
}

func (p *provider) charges() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.charged
}

// client talks to one replica.
type client struct {
	t   *testing.T
	url string
}

func start(t *testing.T, r replica) client {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		defer listener.Close()
		assert.NoError(t, r.run(t.Context(), listener))
	})
	t.Cleanup(running.Wait)
	return client{t, "http://" + listener.Addr().String()}
}

// call returns the status and the body.
func (c client) call(method, path, form string) string {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, strings.NewReader(form))
	require.NoError(c.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := http.DefaultClient.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(body)))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "waited a minute for %s", what)
	}
}

func TestTwoReplicasAreOneShop(t *testing.T) {
	var payments provider
	r := replica{databaseURL: pgtest.Start(t).URL, redisURL: redistest.Start(t).URL, charge: payments.charge}
	fleet, err := resilientredis.New(resilientredis.Config{URL: r.redisURL})
	require.NoError(t, err)
	defer fleet.Close()
	// The fleet may make four charges, and then practically none.
	require.NoError(t, fleet.Editor().Set(t.Context(), "payments", map[string]string{
		"ratelimit.rate": "0.001", "ratelimit.burst": "4", "ratelimit.store_timeout": "5s",
	}))
	a, b := start(t, r), start(t, r)
	db, err := pgx.Connect(t.Context(), r.databaseURL)
	require.NoError(t, err)
	defer db.Close(t.Context())
	exec := func(sql string) {
		_, err := db.Exec(t.Context(), sql)
		require.NoError(t, err)
	}
	count := func(rows string) (n int) {
		require.NoError(t, db.QueryRow(t.Context(), "SELECT count(*) FROM "+rows).Scan(&n))
		return n
	}

	t.Log("A price that one replica has cached serves the other, until either changes it.")
	eventually(t, "a hit in the shared cache", func() bool {
		// This also removes the wrong price, which b has cached if an earlier try missed.
		require.Contains(t, a.call("PUT", "/prices/tea", "cents=450"), "200")
		a.call("GET", "/prices/tea", "")
		exec("UPDATE prices SET cents = 1")
		return b.call("GET", "/prices/tea", "") == `200 {"product":"tea","cents":450}`
	})
	require.Contains(t, b.call("PUT", "/prices/tea", "cents=500"), "200")
	eventually(t, "the new price", func() bool { return strings.Contains(a.call("GET", "/prices/tea", ""), "500") })

	t.Log("Bad requests store nothing.")
	require.Contains(t, a.call("PUT", "/prices/tea", "cents=-1"), "400")
	require.Contains(t, a.call("PUT", "/orders/a%0Ab", "product=tea"), "400")
	require.Contains(t, a.call("PUT", "/orders/1", "product=absent"), "404")

	t.Log("An order whose commit fails leaves no job.")
	exec("ALTER TABLE orders ADD CONSTRAINT refuse FOREIGN KEY (id) REFERENCES prices DEFERRABLE INITIALLY DEFERRED")
	require.Contains(t, a.call("PUT", "/orders/1", "product=tea"), "400")
	require.Zero(t, count("resilient.resilient_jobs"))
	exec("ALTER TABLE orders DROP CONSTRAINT refuse")

	t.Log("Orders that are sent to both replicas are charged once, within the fleet's limit.")
	var ids []string
	for i := range 10 {
		ids = append(ids, fmt.Sprint(i))
		require.Contains(t, a.call("PUT", "/orders/"+ids[i], "product=tea"), `"cents":500`)
		require.Contains(t, b.call("PUT", "/orders/"+ids[i], "product=tea"), `"cents":500`)
	}
	eventually(t, "each job to be paid or put off", func() bool {
		return count("orders WHERE paid")+count(`resilient.resilient_jobs WHERE convert_from(data, 'UTF8') LIKE '%rate limit%'`) >= 10
	})
	require.NotEmpty(t, payments.charges())
	require.LessOrEqual(t, len(payments.charges()), 4)
	require.Contains(t, a.call("PUT", "/prices/jam", "cents=300"), "200")
	require.Contains(t, b.call("PUT", "/orders/1", "product=jam"), "409")
}

func TestEveryOrderIsPaidThroughARestartOfTheDatabase(t *testing.T) {
	var payments provider
	database := pgtest.Start(t)
	shop := start(t, replica{databaseURL: database.URL, redisURL: redistest.Start(t).URL, charge: payments.charge})
	require.Contains(t, shop.call("PUT", "/prices/tea", "cents=450"), "200")
	var ids []string
	order := func(n int) {
		for range n {
			id := fmt.Sprint(len(ids))
			ids = append(ids, id)
			eventually(t, "an order to be taken", func() bool { return strings.HasPrefix(shop.call("PUT", "/orders/"+id, "product=tea"), "200") })
		}
	}
	order(10) // more than the rate limit's burst, so some are still waiting
	database.Kill(t)
	require.Contains(t, shop.call("GET", "/orders/0", ""), "500 try again later")
	database.Restart(t)
	order(5)
	for _, id := range ids {
		eventually(t, "order "+id+" to be paid", func() bool { return strings.Contains(shop.call("GET", "/orders/"+id, ""), `"paid":true`) })
	}
	// A charge is repeated if the restart outlasts the lease.
	require.ElementsMatch(t, ids, slices.Compact(slices.Sorted(slices.Values(payments.charges()))))
}
