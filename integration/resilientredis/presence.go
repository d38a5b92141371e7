package resilientredis

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/ratelimit"
)

const (
	presenceInterval = 100 * time.Millisecond
	// regatherTime is how long a lower count of processes must last to be believed.
	// After a restart of Redis, the first to come back would think itself alone.
	regatherTime = 3 * time.Second
	// maxPauses bounds those that a process holds, and those that it sends at once.
	maxPauses = 10_000
)

// presence counts the process as one of the fleet, and exchanges the pauses of
// quotas. It does both in one request, at intervals, so that calls never wait for it.
type presence struct {
	fleet  *Fleet
	id     string
	status atomic.Pointer[ratelimit.Status]

	mu     sync.Mutex
	unsent map[quota]time.Time // when each pause ends

	// These belong to the goroutine that calls report.
	cursor    string // Redis's time at the last report
	heard     map[quota]pause
	countedAt time.Time
	refusal   refusal
}

type quota struct {
	group string
	key   uint64
}

// pause has its end by Redis's clock, in milliseconds, and by this process's.
type pause struct {
	stamp int64
	end   time.Time
}

func newPresence(f *Fleet) *presence {
	p := &presence{fleet: f, id: rand.Text()[:12], cursor: "0", unsent: make(map[quota]time.Time), heard: make(map[quota]pause)}
	p.status.Store(new(ratelimit.Status))
	return p
}

func (p *presence) Status() ratelimit.Status { return *p.status.Load() }

func (p *presence) Pause(group string, key uint64, d time.Duration) {
	q, end := quota{group, key}, time.Now().Add(d)
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.unsent) < maxPauses && end.After(p.unsent[q]) {
		p.unsent[q] = end
	}
}

// presenceScript has two sorted sets, both by the time of writing: the processes,
// and the pauses as "END KEY GROUP". ARGV has the process, its cursor, keepLong, and
// each new pause as its milliseconds and "KEY GROUP". It returns the pauses written since
// the cursor, the number of processes, and the time. No pause lasts beyond 5 minutes.
var presenceScript = newScript(`
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[1], now, ARGV[1])
redis.call('ZREMRANGEBYSCORE', KEYS[1], 0, now - 3000)
redis.call('PEXPIRE', KEYS[1], ARGV[3])
if #ARGV > 3 then
	for i = 4, #ARGV, 2 do
		redis.call('ZADD', KEYS[2], now, string.format('%.0f ', now + ARGV[i]) .. ARGV[i + 1])
	end
	redis.call('ZREMRANGEBYSCORE', KEYS[2], 0, now - 300000)
	redis.call('ZREMRANGEBYRANK', KEYS[2], 0, -10001)
	redis.call('PEXPIRE', KEYS[2], 300000)
end
local reply = redis.call('ZRANGE', KEYS[2], tonumber(ARGV[2]) <= now and ARGV[2] or 0, '+inf', 'BYSCORE')
reply[#reply + 1] = tostring(redis.call('ZCARD', KEYS[1]))
reply[#reply + 1] = string.format('%.0f', now)
return reply`)

// report makes one exchange. If it fails, the last count of processes stays, and
// the pauses are sent with the next.
func (p *presence) report(ctx context.Context) {
	p.mu.Lock()
	maps.DeleteFunc(p.unsent, func(_ quota, end time.Time) bool { return time.Until(end) <= 0 })
	sending := maps.Clone(p.unsent)
	p.mu.Unlock()
	args := []any{p.id, p.cursor, keepLong.Milliseconds()}
	for q, end := range sending {
		args = append(args, time.Until(end).Milliseconds(), fmt.Sprint(q.key, " ", url.QueryEscape(q.group)))
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	keys := []string{p.fleet.prefix + "{fleet}:processes", p.fleet.prefix + "{fleet}:pauses"}
	reply, err := presenceScript.Run(ctx, p.fleet.client, keys, args...).StringSlice()
	p.refusal.note(p.fleet, "this process is not counted in the fleet, and shares no Retry-After", err)

	status, changed := p.Status(), false
	if n := len(reply) - 2; err == nil && n >= 0 {
		p.mu.Lock()
		maps.DeleteFunc(p.unsent, func(q quota, end time.Time) bool { return end.Equal(sending[q]) })
		p.mu.Unlock()
		counted, _ := strconv.Atoi(reply[n])
		if counted >= status.Processes || time.Since(p.countedAt) > regatherTime {
			status.Processes, p.countedAt = counted, time.Now()
		}
		p.cursor = reply[n+1]
		changed = p.hear(reply[:n])
	}
	before := len(p.heard)
	maps.DeleteFunc(p.heard, func(_ quota, h pause) bool { return time.Until(h.end) <= 0 })
	if changed || len(p.heard) < before {
		status.Pauses = p.byGroup()
	}
	p.status.Store(&status)
}

// hear notes the pauses that are new or longer, and reports whether there were any.
func (p *presence) hear(members []string) (changed bool) {
	now, _ := strconv.ParseInt(p.cursor, 10, 64)
	for _, member := range members {
		var q quota
		var stamp int64
		_, err := fmt.Sscan(member, &stamp, &q.key, &q.group)
		q.group, _ = url.QueryUnescape(q.group)
		known, ok := p.heard[q]
		if err == nil && stamp > max(now, known.stamp) && (ok || len(p.heard) < maxPauses) {
			p.heard[q], changed = pause{stamp: stamp, end: time.Now().Add(time.Duration(stamp-now) * time.Millisecond)}, true
		}
	}
	return changed
}

func (p *presence) byGroup() map[string]map[uint64]time.Time {
	groups := make(map[string]map[uint64]time.Time)
	for q, h := range p.heard {
		if groups[q.group] == nil {
			groups[q.group] = make(map[uint64]time.Time)
		}
		groups[q.group][q.key] = h.end
	}
	return groups
}
