package command_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

// echo returns a command that caches its input by s, and a function that reports
// which inputs it had to run for.
func echo(t *testing.T, reg *command.Registry, s command.Spec[int, int]) (ranFor func(inputs ...int) []int) {
	var ran []int
	s.Name = "echo"
	s.CacheKey = func(_ context.Context, n int) string { return strconv.Itoa(n) }
	s.Run = func(_ context.Context, n int) (int, error) {
		ran = append(ran, n)
		return n, nil
	}
	cmd := command.Must(command.New(reg, s))
	return func(inputs ...int) []int {
		ran = nil
		for _, n := range inputs {
			require.Equal(t, n, command.Must(cmd.Execute(t.Context(), n)))
		}
		return ran
	}
}

func TestCacheTTLChoosesWhatIsCachedAndForHowLong(t *testing.T) {
	for _, collapsed := range []bool{false, true} {
		bubble(t, func(t *testing.T) {
			ranFor := echo(t, command.NewRegistry(), command.Spec[int, int]{
				Settings: func(s *config.Settings) { s.Collapser.Enabled = collapsed },
				CacheTTL: func(n int, usual time.Duration) time.Duration { return time.Duration(n) * usual },
			})
			assert.Equal(t, []int{0, 1, 5}, ranFor(0, 1, 5))
			time.Sleep(time.Second)
			assert.Equal(t, []int{0}, ranFor(0, 1, 5))
			time.Sleep(2 * time.Minute)
			assert.Equal(t, []int{0, 1}, ranFor(0, 1, 5))
		})
	}
}

func TestABoundInBytesAppliesToWhatIsAlreadyCached(t *testing.T) {
	reg := command.NewRegistry()
	ranFor := echo(t, reg, command.Spec[int, int]{CacheSize: func(n int) int { return n }})
	ranFor(400, 500, 600)
	require.NoError(t, reg.Set("echo", map[string]string{"cache.max_bytes": "1200"}))
	assert.Equal(t, []int{400}, ranFor(600, 500, 400))
}

func TestACommandTakesCacheSettingsThatACacheAloneRefuses(t *testing.T) {
	ranFor := echo(t, command.NewRegistry(), command.Spec[int, int]{
		Settings: func(s *config.Settings) { s.Cache.Enabled, s.Cache.MaxBytes = false, 1000 },
	})
	assert.Equal(t, []int{1, 1}, ranFor(1, 1))
}

func TestCacheFunctionsNeedACacheKey(t *testing.T) {
	_, err := command.New(command.NewRegistry(), command.Spec[int, int]{
		Name: "echo", Run: func(_ context.Context, n int) (int, error) { return n, nil },
		CacheTTL: func(int, time.Duration) time.Duration { return time.Hour },
	})
	assert.ErrorContains(t, err, "need Spec.CacheKey")
}
