package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/resilient/resilient/ratelimit"
)

func Example() {
	ctx := context.Background()
	limiter, err := ratelimit.New(ratelimit.Settings{Enabled: true, Rate: 1.0 / 60, Burst: 1})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		_, err = ratelimit.Do(ctx, limiter, func(context.Context) (string, error) { return "sent", nil })
	}
	if limited, ok := errors.AsType[*ratelimit.LimitedError](err); ok {
		fmt.Println("try again in", limited.RetryAfter().Round(time.Minute))
	}
	// Output: try again in 1m0s
}

func ExampleQuotas() {
	ctx := context.Background()
	var quotas ratelimit.Quotas
	for range 2 {
		if _, err := quotas.Wait(ctx, "api key", 5*time.Second); err != nil {
			fmt.Println("not sent:", errors.Is(err, ratelimit.ErrLimited))
			continue
		}
		// The provider answers "come back in a minute". With no wait named, call
		// quotas.Throttled with the pass that Wait returned.
		quotas.Pause("api key", time.Minute)
	}
	// Output: not sent: true
}
