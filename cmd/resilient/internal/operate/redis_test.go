package operate

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

func TestOperateAFleetThroughRedis(t *testing.T) {
	p, server := startProgram(t), redistest.Start(t, "requirepass hunter2")
	fleet, err := resilientredis.New(resilientredis.Config{URL: server.URL, Password: "hunter2", Prefix: "svc:"})
	require.NoError(t, err)
	defer fleet.Close()
	require.NoError(t, fleet.WatchSettings(t.Context(), p.reg))
	redis := []string{"--redis", server.Addr, "--redis-prefix=svc:"}

	t.Setenv("RESILIENT_REDIS_PASSWORD", "")
	assert.Contains(t, operate(t, 2, "get", redis...), "needs a password")
	refusal := operate(t, 2, "get --redis redis://:letmein@"+server.Addr)
	assert.Contains(t, refusal, "password is wrong")
	assert.NotContains(t, refusal, "letmein")
	assert.Contains(t, operate(t, 2, "get mail --redis-prefix=svc:"), "needs --redis")
	assert.Contains(t, operate(t, 2, "disable mail retry --redis="), "--redis is empty")

	t.Setenv("RESILIENT_REDIS_PASSWORD", "hunter2")
	t.Setenv("RESILIENT_ADDR", "")
	checked := slices.Concat(addressFlags(p)[1:], redis)
	assert.Contains(t, operate(t, 1, "set mail timeout.limit=1s --redis", server.Addr), "check --redis-prefix", "the prefix is forgotten")
	assert.Contains(t, operate(t, 1, "set mail timeout.limit=1s --wait=50ms --addr", p.name(), "--redis", server.Addr), "does it watch this document")
	assert.Contains(t, operate(t, 0, "set mail timeout.limit=1s cache.ttl=1h", checked...), "In force in "+p.name())
	out := operate(t, 0, "unset mail cache.ttl", redis...)
	assert.Contains(t, out, "cache.ttl  -      removed\n")
	assert.Contains(t, out, "it is not known where this is in force")
	assert.Contains(t, operate(t, 1, "unset mail cache.ttl", redis...), "redis holds nothing of that")
	assert.Equal(t, "commands:\n  mail:\n    timeout.limit: 1s\n", operate(t, 0, "get", redis...))

	require.NoError(t, p.reg.Set("*", map[string]string{"timeout.limit": "9s"}))
	assert.Contains(t, operate(t, 1, "set mail timeout.limit=2s", checked...), "timeout.limit is still 9s, by an override for all commands")
	assert.Contains(t, operate(t, 0, "get mail", checked...), "redis holds timeout.limit=2s, which is not in force")

	require.NoError(t, p.reg.Declare("coded", func(s *config.Settings) { s.Retry.Enabled = true }))
	id := changeID(t, operate(t, 0, "disable * retry --everywhere", checked...))
	assert.False(t, p.settings("coded").Retry.Enabled)
	assert.Contains(t, operate(t, 0, "changes", redis...), id+"  all commands: set retry.enabled to false everywhere")
	assert.Contains(t, operate(t, 0, "undo "+id, redis...), "Taken back in redis")
	require.Eventually(t, func() bool { return p.settings("coded").Retry.Enabled }, 30*time.Second, 2*time.Millisecond)
}
