package operate

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	assert.Contains(t, operate(t, 2, "disable mail retry --everywhere", redis...), "everywhere")

	t.Setenv("RESILIENT_REDIS_PASSWORD", "hunter2")
	assert.Contains(t, operate(t, 0, "set mail timeout.limit=1s cache.ttl=1h", redis...), "timeout.limit  1s      redis\n")
	assert.Contains(t, operate(t, 0, "unset mail cache.ttl", redis...), "cache.ttl  -      removed\n")
	assert.Equal(t, "commands:\n  mail:\n    timeout.limit: 1s\n", operate(t, 0, "get", redis...))
	require.Eventually(t, func() bool { return p.settings("mail").Timeout.Limit == time.Second }, 30*time.Second, 2*time.Millisecond)
	assert.Contains(t, operate(t, 0, "get mail timeout.limit"), "1s     redis\n")
}
