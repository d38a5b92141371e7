//go:build unix

package crashtest

import (
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

func TestWorkerPausedPastItsLeaseHasItsWriteRefused(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		r.enqueue("a", input{Attempts: 5})
		first := r.spawn(setup{Name: "first", Hold: true, Options: durable.Options{Grace: time.Minute}})
		r.await("first", "run")
		r.pause(first)
		r.spawn(setup{Name: "second"})
		result := r.succeeds("a")

		require.NoError(r, os.WriteFile(r.journal+".go", nil, 0o600))
		first.signal(syscall.SIGCONT)
		r.await("first", string(durable.Fenced))
		r.await("second", string(durable.JobSucceeded))
		runs := r.entries("run")
		require.Greater(r, result.Value, runs[0].Token)
		require.Equal(r, result, r.succeeds("a"))
		require.Len(r, r.entries(string(durable.JobSucceeded)), 1)
	})
}

func TestJobThatKillsItsProcessIsSetAsideAndOthersGoOn(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		r.enqueue("deadly", input{Attempts: 100, Deadly: true})
		for i := range 5 {
			r.enqueue(strconv.Itoa(i), input{Attempts: 100, Takes: 50 * time.Millisecond})
		}
		var worker *process
		r.eventually("the deadly job to be set aside", func() bool {
			if worker == nil {
				worker = r.spawn(setup{Name: "worker", Options: durable.Options{MaxCrashes: 3}})
			}
			select {
			case <-worker.exited:
				worker = nil
			default:
			}
			return len(r.entries(string(durable.JobFailed))) > 0
		})
		result, err := r.wait("deadly")
		require.ErrorIs(r, err, durable.ErrSetAside)
		require.Equal(r, 3, result.Attempt)
		for i := range 5 {
			r.succeeds(strconv.Itoa(i))
		}
	})
}

func TestStoreFailureDuringRecoveryStrandsNoJob(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		r.enqueue("a", input{Attempts: 5})
		first := r.spawn(setup{Name: "first", Hold: true})
		r.await("first", "run")
		first.kill()
		r.spawn(setup{Name: "second", FailOnce: true})
		require.ErrorIs(r, r.succeeds("a").History[0].Err(), durable.ErrInterrupted)
		require.NotEmpty(r, r.entries(string(durable.StoreFailed)))
	})
}

func TestWorkerLeavesAnUnknownKindUntouched(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		r.enqueue("orphaned", input{Attempts: 5})
		owner := r.spawn(setup{Name: "owner", Hold: true})
		r.await("owner", "run")
		owner.kill()
		r.enqueue("due", input{Attempts: 5})
		ids := []string{"orphaned", "due"}
		before, err := r.store.Get(r.Context(), ids)
		require.NoError(r, err)

		r.spawn(setup{Name: "stranger", Kind: "other"})
		r.await("stranger", "ready")
		time.Sleep(lease + 1500*time.Millisecond) // in which it would have taken over
		after, err := r.store.Get(r.Context(), ids)
		require.NoError(r, err)
		require.Equal(r, before, after)

		r.spawn(setup{Name: "heir"})
		r.succeeds("orphaned")
		r.succeeds("due")
	})
}

func TestWriteThatTimedOutButCommittedIsNeitherDoubledNorLost(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		_, kind := r.client(&unreliable{Store: r.store, setup: setup{LoseAnswers: true}})
		require.NoError(r, kind.Enqueue(r.Context(), "a", input{Attempts: 5, Failures: 1}))
		r.spawn(setup{Name: "worker", LoseAnswers: true})
		result := r.succeeds("a")
		r.await("worker", string(durable.JobSucceeded))
		require.Equal(r, 2, result.Attempt)
		require.Len(r, r.entries("run"), 2)
		require.Len(r, r.entries(string(durable.JobSucceeded)), 1)
	})
}

func TestTerminatedWorkerKeepsItsLeaseUntilItsAttemptHasFinished(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		r.enqueue("a", input{Attempts: 2, Takes: lease + time.Second})
		first := r.spawn(setup{Name: "first"})
		r.await("first", "run")
		first.signal(syscall.SIGTERM)
		r.spawn(setup{Name: "second"})
		<-first.exited

		require.Len(r, r.succeeds("a").History, 1)
		require.Len(r, r.entries("run"), 1)
		require.Empty(r, r.entries(string(durable.TakenOver)))
	})
}

func TestTerminatedWorkerCutsOffAnAttemptThatTakesTooLong(t *testing.T) {
	onEachStore(t, 1, func(r *rig) {
		r.enqueue("a", input{Attempts: 2})
		first := r.spawn(setup{Name: "first", Hold: true, Options: durable.Options{ShutdownTimeout: time.Millisecond, Grace: time.Millisecond}})
		r.await("first", "run")
		first.signal(syscall.SIGTERM)
		<-first.exited
		sessions, err := r.store.Sessions(r.Context())
		require.NoError(r, err)
		require.Empty(r, sessions)

		r.spawn(setup{Name: "second"})
		require.ErrorIs(r, r.succeeds("a").History[0].Err(), durable.ErrInterrupted)
		require.Empty(r, r.entries(string(durable.TakenOver)))
	})
}
