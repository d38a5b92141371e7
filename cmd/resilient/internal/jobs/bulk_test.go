package jobs

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/retrypolicy"
)

// failedCharges stores 179 jobs that failed one after another, in the shell's default store.
func failedCharges(t *testing.T, shell toolShell) *durable.Queue {
	store, err := sqlitestore.Open(t.Context(), shell.defaultStore())
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	queue, err := durable.New(store, durable.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { queue.Close() })
	charge, err := durable.Register(queue, durable.Spec[string, int]{Kind: "charge", Run: func(context.Context, string) (int, error) {
		return 0, retrypolicy.Permanent(errors.New("401 Unauthorized"))
	}})
	require.NoError(t, err)
	for i := range 179 {
		_, err := charge.Do(t.Context(), fmt.Sprint("order-", i), canary)
		require.Error(t, err)
	}
	return queue
}

func TestManyFailedJobsAreFoundAndRetriedTogether(t *testing.T) {
	t.Parallel()
	for _, through := range []string{"store", "addr"} {
		t.Run(through, func(t *testing.T) {
			t.Parallel()
			shell := newToolShell(t)
			queue := failedCharges(t, shell)
			var flags []string
			if through == "addr" {
				server := httptest.NewServer(admin.New(t.Context(), command.NewRegistry(), admin.Options{Jobs: queue, Token: "a-token-for-these-tests"}))
				defer server.Close()
				shell, flags = newToolShell(t, "RESILIENT_TOKEN=a-token-for-these-tests"), []string{"--addr", server.URL}
			}
			jobs := func(status int, args ...string) string {
				t.Helper()
				return shell.run(status, append(append([]string{"jobs"}, args...), flags...)...)
			}

			first := jobs(0, "list", "--state", "failed")
			assert.Regexp(t, `^ID .*\norder-178 +failed .* charge +401 Unauthorized\norder-177 `, first)
			assert.Equal(t, 50, strings.Count(first, "401"))
			after := regexp.MustCompile(`--after (\S+),`).FindStringSubmatch(first)[1]
			assert.Regexp(t, `^ID .*\norder-128 .*\nresilient: there are older`, jobs(0, "list", "--after", after, "--limit", "1"))
			assert.Equal(t, 179, strings.Count(jobs(0, "list", "--json"), "\n"))
			assert.Regexp(t, `error +401 Unauthorized`, jobs(0, "show", "order-7"))

			assert.Equal(t, "job order-7 is waiting again, for a program that runs the kind charge\n", jobs(0, "retry", "order-7"))
			all := []string{"retry", "--kind", "charge", "--state", "failed"}
			assert.Regexp(t, `has 178 jobs in the state failed.*nothing was changed`, jobs(1, all...))
			shell.stdin = "y\n"
			assert.Contains(t, jobs(0, all...), "178 jobs are waiting again")
			assert.Contains(t, jobs(1, all...), "no job of the kind")
			assert.Contains(t, jobs(2, "retry", "--kind", "charge", "--state", "waiting"), "failed or canceled")
			assert.Contains(t, jobs(2, "cancel", "order-7", "--kind", "charge"), "give either")

			shell.stdin = ""
			assert.Equal(t, "kind charge is paused\n", jobs(0, "pause", "charge"))
			assert.Contains(t, jobs(0, "cancel", "--kind", "charge", "--state", "waiting", "--yes"), "179 jobs are canceled")
			assert.Regexp(t, `\ncharge +0 +0 +0 +0 +179 +- +yes\n`, jobs(0, "stats"))
		})
	}
}
