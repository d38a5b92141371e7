package resilientredis

import (
	"context"
	_ "embed"
	"fmt"
	"net/url"
	"time"

	"github.com/resilient/resilient/ratelimit"
)

// keepLong is the expiry of the keys that a fleet has only a few of. Under
// volatile-ttl, a full server evicts the keys with the least time left.
const keepLong = 30 * 24 * time.Hour

// RateLimitStore returns the store for command.WithRateLimitStore. From the first
// call until f is closed, the process counts as one of the fleet.
func (f *Fleet) RateLimitStore() ratelimit.Store { return f.limits() }

// limitStore keeps each bucket in a hash of its own, so a Cluster spreads them.
type limitStore struct {
	fleet *Fleet
	*presence
}

func newLimitStore(f *Fleet) *limitStore {
	s := &limitStore{fleet: f, presence: newPresence(f)}
	go f.repeat(presenceInterval, s.report)
	return s
}

//go:embed take.lua
var takeSource string

var takeScript = newScript(takeSource)

func (s *limitStore) Take(ctx context.Context, r ratelimit.Request) (ratelimit.Grant, error) {
	ctx, cancel := outlasting(ctx)
	defer cancel()
	key := s.fleet.prefix + "limit:" + url.QueryEscape(r.Group) + ":" + url.QueryEscape(r.Partition)
	keep := ratelimit.KeepFull
	if r.Partition == "" {
		keep = keepLong
	}
	args := []any{
		r.Holder, r.Rate, r.Burst, r.Spent, r.Kept, r.Stock.Tokens, r.Stock.MaxWait.Microseconds(), r.StockLife.Microseconds(),
		r.Missing, keep.Milliseconds(),
	}
	for _, call := range r.Calls {
		args = append(args, call.Tokens, call.MaxWait.Microseconds())
	}
	reply, err := takeScript.Run(ctx, s.fleet.client, []string{key}, args...).Float64Slice()
	if err == nil && len(reply) != 3+len(r.Calls) {
		err = fmt.Errorf("a reply of %d numbers for %d calls", len(reply), len(r.Calls))
	}
	if err != nil {
		return ratelimit.Grant{}, s.fleet.explain(err)
	}
	g := ratelimit.Grant{Stock: int(reply[0]), Level: reply[1], Taken: reply[2]}
	for _, wait := range reply[3:] {
		g.Waits = append(g.Waits, time.Duration(wait)*time.Microsecond)
	}
	return g, nil
}
