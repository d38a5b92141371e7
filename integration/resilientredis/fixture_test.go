package resilientredis_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

// restore runs the commands in a fixture, which are lines of quoted words. It holds
// the keys that a release wrote. Every later one must read them, so it is never
// written again.
func restore(t *testing.T, fleet *resilientredis.Fleet, file string, moved *strings.Replacer) {
	for line := range strings.Lines(moved.Replace(string(command.Must(os.ReadFile(file))))) {
		var words []any
		for rest := strings.NewReader(strings.TrimSpace(line)); rest.Len() > 0; {
			var word string
			command.Must(fmt.Fscanf(rest, "%q", &word))
			words = append(words, word)
		}
		require.NoError(t, fleet.Client().Do(t.Context(), words...).Err())
	}
}

// The fixture has a settings document, a cached result, a bucket of 10 with 3 tokens
// left, and a quota that is paused for a minute.
func TestKeysOfAnEarlierReleaseAreRead(t *testing.T) {
	t.Parallel()
	type product struct {
		Name  string
		Cents int
		Tags  []string `json:"tags,omitempty"`
		Added time.Time
	}
	fleet, now := connect(t, redistest.Start(t).URL), time.Now().UnixMilli()
	pauseFromNow := strings.NewReplacer("1799104961009", fmt.Sprint(now), "1799105020969", fmt.Sprint(now+60_000))
	restore(t, fleet, "testdata/keys1.txt", pauseFromNow)

	reg := command.NewRegistry(command.WithRateLimitStore(fleet.RateLimitStore()))
	get := command.Must(command.New(reg, command.Spec[string, product]{
		Name:       "products.get",
		Run:        func(context.Context, string) (product, error) { return product{}, errors.New("it was a miss") },
		CacheKey:   func(_ context.Context, id string) string { return id },
		CacheStore: command.Must(resilientredis.NewCacheStore(fleet, "products", resilientredis.CacheOptions[product]{})),
		Settings:   func(s *config.Settings) { s.Cache.TTL, s.Cache.StoreTimeout = 100*365*24*time.Hour, time.Minute },
	}))
	got, err := get.Execute(t.Context(), "42")
	require.NoError(t, err)
	assert.Equal(t, product{"Fish & <chips> é", 1250, []string{"hot"}, time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}, got)

	require.NoError(t, fleet.WatchSettings(t.Context(), reg))
	assert.Equal(t, 750*time.Millisecond, command.Must(reg.Settings("products.get")).Timeout.Limit)

	send := sender{Command: command.Must(command.New(reg, command.Spec[order, int]{
		Name:  "mail.send",
		Run:   func(context.Context, order) (int, error) { return 0, nil },
		Quota: func(_ context.Context, o order) string { return o.apiKey },
		Settings: func(s *config.Settings) {
			s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst, s.RateLimit.StoreTimeout = true, 1e-12, 10, time.Minute
		},
	}))}
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, 1, send.Stats().PausedQuotas) })
	assert.Zero(t, admitted(1, order{apiKey: "key-1"}, send))
	assert.Equal(t, 3, admitted(10, order{}, send))
}
