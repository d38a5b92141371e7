package bulkhead_test

import (
	"context"
	"fmt"
	"log"

	"github.com/resilient/resilient/bulkhead"
)

func Example() {
	ctx := context.Background()
	permits, err := bulkhead.New(bulkhead.Settings{Enabled: true, Limit: 1})
	if err != nil {
		log.Fatal(err)
	}
	_, err = bulkhead.Do(ctx, permits, func(ctx context.Context) (string, error) {
		return "", permits.Acquire(ctx) // a second call, while the first runs
	})
	fmt.Println(err)
	// Output: bulkhead full: too many calls are running
}
