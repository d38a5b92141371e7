//go:build !race

package command_test

import (
	"context"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

// The race detector changes what is allocated, so "make test" runs these without it.

func TestAllocations(t *testing.T) {
	answer := returns(1)
	for name, c := range map[string]struct {
		spec     spec
		settings []string
		want     float64
	}{
		"default":       {want: 1},
		"inline":        {settings: []string{"timeout.inline", "on"}, want: 1},
		"retry on":      {settings: []string{"retry.enabled", "on"}, want: 1},
		"partitioned":   {spec: spec{Partition: oneKey}, want: 1},
		"cache hit":     {spec: spec{CacheKey: oneKey}},
		"open, spare":   {spec: spec{Fallback: spare}, settings: []string{"circuit.mode", "force_open"}},
		"open, refusal": {settings: []string{"circuit.mode", "force_open"}},
	} {
		reg := command.NewRegistry()
		c.spec.Name, c.spec.Run = "dep", func(ctx context.Context, do action) (int, error) { return do(ctx) }
		cmd := command.Must(command.New(reg, c.spec))
		require.NoError(t, reg.Set("dep", pairs(c.settings...)))
		assert.Equal(t, c.want, testing.AllocsPerRun(1000, func() { _, _ = cmd.Execute(t.Context(), answer) }), name)
	}
}

func TestAllocationsOfClosures(t *testing.T) {
	reg, answer := command.NewRegistry(), returns(1)
	assert.Equal(t, 1.0, testing.AllocsPerRun(1000, func() { _, _ = command.Do(t.Context(), reg, "db", answer, nil) }))
}

func TestAllocationsOfIdleState(t *testing.T) {
	const n = 1000
	each := func(make func(i int)) int {
		var before, after runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&before)
		for i := range n {
			make(i)
		}
		runtime.GC()
		runtime.ReadMemStats(&after)
		return (int(after.HeapAlloc) - int(before.HeapAlloc)) / n
	}
	reg, name := command.NewRegistry(), func(_ context.Context, i int) string { return strconv.Itoa(i) }
	s := command.Spec[int, int]{Run: func(context.Context, int) (int, error) { return 0, nil }, CacheKey: name}
	var commands []*command.Command[int, int]
	perCommand := each(func(i int) {
		s.Name, s.Settings = strconv.Itoa(i), func(s *config.Settings) { s.Retry.Enabled = true }
		commands = append(commands, command.Must(command.New(reg, s)))
		_, _ = commands[i].Execute(t.Context(), 0)
	})
	s.Name, s.CacheKey, s.Partition, s.Settings = "hosts", nil, name, func(s *config.Settings) { s.RateLimit.Enabled = true }
	hosts := command.Must(command.New(reg, s))
	perPartition := each(func(i int) { _, _ = hosts.Execute(t.Context(), i) })
	t.Logf("%d B a command, %d B a partition", perCommand, perPartition)
	assert.Less(t, perCommand, 16<<10)
	assert.Less(t, perPartition, 2<<10)
	assert.Len(t, hosts.Stats().Partitions, len(commands))
}
