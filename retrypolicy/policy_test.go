package retrypolicy_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/retrypolicy"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDown, errBusy = errors.New("down"), errors.New("busy")

type policy = retrypolicy.Policy[int]

func base() *policy { return retrypolicy.New[int]().Jitter(0) }

// try runs p over a function that returns its attempt's number with each error
// in turn, and then with the last for ever.
func try(ctx context.Context, p *policy, errs ...error) (attempts int, waited time.Duration, err error) {
	began := time.Now()
	attempts, err = p.Get(ctx, func() (int, error) {
		attempts++
		return attempts, errs[min(attempts, len(errs))-1]
	})
	return attempts, time.Since(began), err
}

func TestWhenAPolicyStops(t *testing.T) {
	const ms = time.Millisecond
	down, second := []error{errDown}, base().Every(time.Second)
	for name, c := range map[string]struct {
		policy    *policy
		errs      []error
		attempts  int
		waited    time.Duration
		exhausted bool
	}{
		"success":            {base(), []error{errDown, nil}, 2, 100 * ms, false},
		"default attempts":   {base(), down, 3, 300 * ms, true},
		"total time":         {second.MaxElapsed(5 * time.Second), down, 6, 5 * time.Second, true},
		"time and attempts":  {second.MaxAttempts(2).MaxElapsed(time.Minute), down, 2, time.Second, true},
		"forever":            {second.Forever(), append(slices.Repeat(down, 99), nil), 100, 99 * time.Second, false},
		"permanent":          {base(), []error{errDown, retrypolicy.Permanent(errBusy)}, 2, 100 * ms, false},
		"permanent, wrapped": {base(), []error{retrypolicy.After(retrypolicy.Permanent(errBusy), ms)}, 1, 0, false},
		"retry on":           {base().RetryOn(errDown), []error{errDown, errBusy}, 2, 100 * ms, false},
		"stop on":            {base().StopOn(errBusy), []error{errDown, errBusy}, 2, 100 * ms, false},
		"asked wait":         {base(), []error{retrypolicy.After(errBusy, time.Second), nil}, 2, time.Second, false},
		"asked less":         {base(), []error{retrypolicy.After(errBusy, 0), nil}, 2, 100 * ms, false},
		"asked too much":     {base(), []error{retrypolicy.After(errBusy, time.Minute)}, 1, 0, true},
		"function":           {base().DelayFunc(func(n int, _ error) time.Duration { return time.Duration(n) * time.Minute }), down, 3, 3 * time.Minute, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			attempts, waited, err := try(t.Context(), c.policy, c.errs...)
			assert.Equal(t, c.attempts, attempts, name)
			assert.Equal(t, c.waited, waited, name)
			assert.Equal(t, c.exhausted, errors.Is(err, retrypolicy.ErrExhausted), name)
			assert.ErrorIs(t, err, c.errs[len(c.errs)-1], name)
		})
	}
}

func TestWaitPastTheDeadlineIsNotTaken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, waited, err := try(ctx, base().Delay(time.Second), errDown)
		assert.Zero(t, waited)
		assert.ErrorIs(t, err, errDown)
	})
}

func TestCancellationEndsTheWaitAndGetsNoDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, waited, err := try(ctx, base().Delay(time.Hour).Default(-1), errDown)
		assert.Equal(t, time.Second, waited)
		assert.ErrorIs(t, err, context.Canceled)
		assert.ErrorIs(t, err, errDown)
		attempts, _, err := try(ctx, base(), nil)
		assert.Zero(t, attempts)
		assert.ErrorIs(t, err, context.Canceled)
	})
}

func TestOnePolicyGivesConcurrentCallersTheSameWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := base().MaxAttempts(5)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				_, waited, _ := try(t.Context(), p, errDown)
				assert.Equal(t, 1500*time.Millisecond, waited)
			})
			time.Sleep(10 * time.Millisecond)
		}
		callers.Wait()
	})
}

func TestSubscribersHearOfEachFailureAndPoliciesStayApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var heard []retrypolicy.Failure[int]
		p := base().FailIf(func(n int) bool { return n == 2 }).RetryOn(errDown).OnFailure(func(f retrypolicy.Failure[int]) { heard = append(heard, f) })
		p.OnFailure(func(retrypolicy.Failure[int]) { t.Error("a copy's subscriber was called") }).MaxAttempts(9)
		v, _, err := try(t.Context(), p.Default(-1), errDown, nil, errDown)
		require.NoError(t, err)
		assert.Equal(t, -1, v)
		assert.Equal(t, []retrypolicy.Failure[int]{
			{Attempt: 1, Err: errDown, Result: 1, Wait: 100 * time.Millisecond},
			{Attempt: 2, Err: retrypolicy.ErrRefused, Result: 2, Wait: 200 * time.Millisecond},
			{Attempt: 3, Err: errDown, Result: 3, Verdict: retrypolicy.OutOfAttempts},
		}, heard)
	})
}

func TestErrorListsABoundedHistory(t *testing.T) {
	_, _, err := try(t.Context(), base().Delay(0).MaxAttempts(1000), errBusy, errDown)
	assert.EqualError(t, err, "retries exhausted after attempt 1000 (no attempts left): #1 busy; #992-1000 down")
	assert.NotErrorIs(t, err, errBusy)
}

func TestBadPolicyRunsNothing(t *testing.T) {
	for key, p := range map[string]*policy{
		"retry.max_attempts": base().MaxAttempts(0), "retry.delay": base().Delay(-1), "retry.jitter": base().Jitter(1.5),
		"retry.backoff": base().Backoff("cubic"), "retry.max_elapsed": base().MaxElapsed(-1).Delay(0),
	} {
		attempts, _, err := try(t.Context(), p, nil)
		assert.Zero(t, attempts)
		assert.ErrorContains(t, err, key)
	}
	assert.ErrorContains(t, retrypolicy.Run(t.Context(), nil), "the function is nil")
}

func TestAsyncContainsAPanic(t *testing.T) {
	quiet.Capture(t)
	assert.ErrorContains(t, (<-base().Async(t.Context(), func(context.Context) (int, error) { panic("boom") })).Err, "panic: boom")
}

func TestIsZero(t *testing.T) {
	assert.True(t, retrypolicy.IsZero[error](nil) && retrypolicy.IsZero([]int(nil)) && retrypolicy.IsZero(struct{ n int }{}))
	assert.False(t, retrypolicy.IsZero(errDown) || retrypolicy.IsZero([]int{}) || retrypolicy.IsZero(new(int)))
}

func TestBudgetMadeAloneActsOrSaysWhyNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		budget, err := retrypolicy.NewBudget(retrypolicy.Settings{Budget: 0.1, BudgetFloor: 2})
		require.NoError(t, err)
		s := retrypolicy.DefaultSettings()
		assert.ErrorContains(t, retrypolicy.From[int](s).Err(), "set Enabled to true")
		s.Enabled, s.MaxAttempts, s.Budget, s.BudgetFloor = true, 10, 0.1, 2
		for _, policy := range []*retrypolicy.Policy[int]{base().MaxAttempts(10).Budget(budget), retrypolicy.From[int](s)} {
			attempts, _, err := try(t.Context(), policy, errDown)
			assert.Equal(t, 3, attempts)
			assert.ErrorContains(t, err, "retry budget spent")
		}
		_, err = retrypolicy.NewBudget(retrypolicy.Settings{BudgetFloor: 2})
		assert.ErrorContains(t, err, "retry.budget: 0 would allow every retry")
	})
}
