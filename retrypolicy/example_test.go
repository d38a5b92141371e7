package retrypolicy_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/resilient/resilient/retrypolicy"
)

func Example() {
	ctx, calls := context.Background(), 0
	fetch := func(context.Context) (string, error) {
		if calls++; calls < 3 {
			return "", errors.New("busy")
		}
		return "done", nil
	}

	policy := retrypolicy.New[string]().MaxAttempts(5).Delay(10 * time.Millisecond).
		OnFailure(func(f retrypolicy.Failure[string]) { fmt.Println(f.Attempt, f.Err, f.Verdict) })
	answer, err := policy.Do(ctx, fetch)
	fmt.Println(answer, err)
	// Output:
	// 1 busy retrying
	// 2 busy retrying
	// done <nil>
}

func ExamplePoll() {
	ctx, states := context.Background(), []string{"", "", "ready"}
	jobStatus := func(context.Context) (s string, _ error) {
		s, states = states[0], states[1:]
		return s, nil
	}

	status, err := retrypolicy.Poll(ctx, 10*time.Millisecond, jobStatus)
	fmt.Println(status, err)
	// Output: ready <nil>
}

func ExamplePolicy_Run() {
	err := retrypolicy.New[struct{}]().Every(time.Millisecond).Run(context.Background(), func() error { return io.EOF })
	fmt.Println(errors.Is(err, retrypolicy.ErrExhausted), errors.Is(err, io.EOF))
	fmt.Println(err)
	// Output:
	// true true
	// retries exhausted after attempt 3 (no attempts left): #1-3 EOF
}

func ExamplePolicy_Default() {
	fmt.Println(retrypolicy.New[int]().Delay(0).FailIf(retrypolicy.IsZero).Default(-1).
		Get(context.Background(), func() (int, error) { return 0, nil }))
	// Output: -1 <nil>
}
