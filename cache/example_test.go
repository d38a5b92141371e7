package cache_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/resilient/resilient/cache"
)

func Example() {
	ctx := context.Background()
	names, err := cache.New(cache.DefaultSettings(), cache.Options[string]{})
	if err != nil {
		log.Fatal(err)
	}
	for _, answer := range []string{"first", "second"} {
		fmt.Println(names.Do(ctx, "key", func(context.Context) (string, error) { return answer, nil }))
	}
	// Output:
	// first <nil>
	// first <nil>
}

func ExampleOptions() {
	type token struct {
		Value     string
		ExpiresIn time.Duration
	}
	tokens, err := cache.New(cache.DefaultSettings(), cache.Options[token]{
		TTL: func(t token, _ time.Duration) time.Duration { return t.ExpiresIn - time.Minute },
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, issued := range []token{{"short", time.Second}, {"long", time.Hour}, {"unused", time.Hour}} {
		got, _ := tokens.Do(context.Background(), "api", func(context.Context) (token, error) { return issued, nil })
		fmt.Println(got.Value)
	}
	// Output:
	// short
	// long
	// long
}
