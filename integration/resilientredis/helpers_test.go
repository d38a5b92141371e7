package resilientredis_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/overlap"
)

type silent struct{}

func (silent) Printf(context.Context, string, ...any) {}

func TestMain(m *testing.M) {
	overlap.Tests()
	redis.SetLogger(silent{})
	m.Run()
}

// connect stands for one more process of the fleet.
func connect(t *testing.T, url string) *resilientredis.Fleet {
	fleet, err := resilientredis.New(resilientredis.Config{URL: url})
	require.NoError(t, err)
	t.Cleanup(func() { fleet.Close() })
	return fleet
}

func eventually(t *testing.T, check func(*assert.CollectT)) {
	t.Helper()
	require.EventuallyWithT(t, check, time.Minute, 5*time.Millisecond)
}

// record returns a function that gives the text of reg's events of some kinds so far.
func record(reg *command.Registry, kinds ...events.Kind) func() string {
	var mu sync.Mutex
	var text string
	reg.Events().Observe(func(_ context.Context, e events.Event) {
		mu.Lock()
		defer mu.Unlock()
		text += e.String() + "\n"
	}, kinds...)
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return text
	}
}
