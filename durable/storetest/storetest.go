package storetest

import (
	"reflect"
	"testing"
	"time"

	"github.com/resilient/resilient/durable"
)

// Run runs the suite as subtests of t. open returns an empty store of the
// subtest's own, and arranges for its cleanup. It is called concurrently. The
// suite waits for real leases of two seconds to end.
func Run(t *testing.T, open func(t *testing.T) durable.Store) {
	for _, c := range []struct {
		name  string
		check func(suite)
	}{
		{"SessionEndsUnlessRenewed", suite.sessionEndsUnlessRenewed},
		{"ClosedSessionStaysClosed", suite.closedSessionStaysClosed},
		{"WritesCompareRevisions", suite.writesCompareRevisions},
		{"RevisionsRiseAcrossDeletion", suite.revisionsRiseAcrossDeletion},
		{"BatchHasAnOutcomeForEachWrite", suite.batchHasAnOutcomeForEachWrite},
		{"LargeRecords", suite.largeRecords},
		{"IndexFollowsRecords", suite.indexFollowsRecords},
		{"TotalsFollowTheIndex", suite.totalsFollowTheIndex},
		{"TextStaysText", suite.textStaysText},
		{"ConcurrentSwapsLoseNothing", suite.concurrentSwapsLoseNothing},
		{"WatchWakes", suite.watchWakes},
		{"EndedContextIsAnError", suite.endedContextIsAnError},
		{"QueuesShareJobs", suite.queuesShareJobs},
		{"LargestJobs", suite.largestJobs},
		{"PauseAndStats", suite.pauseAndStats},
		{"NewestComeFirst", suite.newestComeFirst},
		{"QueuesAgreeOnTheStoreID", suite.queuesAgreeOnTheStoreID},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			c.check(suite{t, open(t)})
		})
	}
}

// suite uses no assertion library, so that it brings its users none.
type suite struct {
	*testing.T
	store durable.Store
}

func (s suite) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s suite) that(holds bool, format string, args ...any) {
	s.Helper()
	if !holds {
		s.Fatalf(format, args...)
	}
}

func equal[T any](s suite, what string, got, want T) {
	s.Helper()
	s.that(reflect.DeepEqual(got, want), "%s: got %.300v, want %.300v", what, got, want)
}

func (s suite) eventually(what string, holds func() bool) {
	s.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		s.that(time.Now().Before(deadline), "waited 30s for %s", what)
	}
}

func (s suite) commit(writes ...durable.Write) []durable.Outcome {
	s.Helper()
	outcomes, err := s.store.Commit(s.Context(), writes)
	s.ok(err)
	equal(s, "number of outcomes", len(outcomes), len(writes))
	return outcomes
}

// apply makes a write that must succeed, and returns its revision.
func (s suite) apply(w durable.Write) int64 {
	s.Helper()
	outcome := s.commit(w)[0]
	s.that(outcome.Applied, "a write to %q at its current revision %d was refused", w.ID, w.Revision)
	s.that(w.Data == nil || outcome.Revision > w.Revision, "revision %d follows %d", outcome.Revision, w.Revision)
	return outcome.Revision
}

func (s suite) get(ids ...string) []durable.Record {
	s.Helper()
	records, err := s.store.Get(s.Context(), ids)
	s.ok(err)
	equal(s, "number of records", len(records), len(ids))
	return records
}

// scan never returns nil, so that it compares with an empty list.
func (s suite) scan(from, to string, limit int) []string {
	s.Helper()
	keys, err := s.store.Scan(s.Context(), from, to, limit)
	s.ok(err)
	return append([]string{}, keys...)
}

func (s suite) index() []string {
	s.Helper()
	return s.scan("", "\xff", 10_000)
}
