package cache_test

import (
	"context"
	"fmt"
	"log"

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
