package resilientprom_test

import (
	"context"
	"errors"
	"os"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/resilientprom"
	"github.com/resilient/resilient/retrypolicy"
)

type hangingStore struct {
	*durable.MemoryStore
	hung bool
}

func (s *hangingStore) Totals(ctx context.Context) (map[string]int, error) {
	if s.hung {
		<-ctx.Done()
	}
	return s.MemoryStore.Totals(ctx)
}

func TestJobsAreCountedAndAHungStoreDoesNotFailTheScrape(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &hangingStore{MemoryStore: durable.NewMemoryStore()}
		queue, err := durable.New(store, durable.Options{})
		require.NoError(t, err)
		defer queue.Close()
		mail, err := durable.Register(queue, durable.Spec[int, int]{Kind: "mail", Policy: retrypolicy.New[int]().Every(0),
			Run: func(context.Context, int) (int, error) { return 0, errors.New("down") }})
		require.NoError(t, err)
		_, err = mail.Do(t.Context(), "failed", 1)
		require.Error(t, err)
		require.NoError(t, mail.Enqueue(t.Context(), "waiting", 1))
		require.NoError(t, queue.Pause(t.Context(), "mail"))
		time.Sleep(90 * time.Second)

		collector := resilientprom.NewJobCollector(queue)
		text := scrape(t, pedantic(collector))
		hasLines(t, text, `jobs_store_up 1`, `jobs_stored{kind="mail",state="failed"} 1`, `jobs_stored{kind="mail",state="waiting"} 1`,
			`jobs_stored{kind="mail",state="running"} 0`, `jobs_oldest_due_age_seconds{kind="mail"} 90`, `jobs_paused{kind="mail"} 1`,
			`jobs_attempts_total{kind="mail",outcome="failed"} 3`, `jobs_failures_total{kind="mail"} 1`, `jobs_takeovers_total{kind="mail"} 0`)
		problems, err := testutil.CollectAndLint(collector)
		require.NoError(t, err)
		assert.Empty(t, problems)

		manual, err := os.ReadFile("../../docs/durable-operations.md")
		require.NoError(t, err)
		metricsIn := func(text string) []string {
			return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`resilient_\w+`).FindAllString(text, -1))))
		}
		assert.Equal(t, metricsIn(text), metricsIn(string(manual)))

		store.hung = true
		text = scrape(t, pedantic(collector))
		hasLines(t, text, `jobs_store_up 0`, `jobs_failures_total{kind="mail"} 1`)
		assert.NotContains(t, text, "jobs_stored")
	})
}
