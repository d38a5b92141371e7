package hedge_test

import (
	"context"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/resilient/resilient/hedge"
)

func Example() {
	ctx := context.Background()
	s := hedge.DefaultSettings()
	s.Enabled, s.Delay = true, 5*time.Millisecond
	hedger, err := hedge.New(s)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(hedge.Do(ctx, hedger, hedge.Race[string]{Run: func(ctx context.Context, n int) (string, error) {
		if n == 0 { // the first replica is stuck
			<-ctx.Done()
		}
		return "replica " + strconv.Itoa(n), ctx.Err()
	}}))
	// Output: replica 1 <nil>
}
