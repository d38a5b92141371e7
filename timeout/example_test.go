package timeout_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/resilient/resilient/timeout"
)

func Example() {
	ctx := context.Background()
	s := timeout.DefaultSettings()
	s.Limit = 10 * time.Millisecond
	limit, err := timeout.New[string](s, nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = limit.Do(ctx, func(ctx context.Context) (string, error) {
		<-ctx.Done()
		return "", ctx.Err()
	})
	fmt.Println(errors.Is(err, timeout.ErrExceeded), err)
	// Output: true time limit of 10ms exceeded
}
