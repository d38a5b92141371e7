package collapser_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/resilient/resilient/collapser"
)

func Example() {
	ctx := context.Background()
	s := collapser.DefaultSettings()
	s.Enabled, s.Window = true, time.Minute
	shared, err := collapser.New[string](s)
	if err != nil {
		log.Fatal(err)
	}
	for _, answer := range []string{"first", "second"} {
		fmt.Println(shared.Do(ctx, "key", func(context.Context) (string, error) { return answer, nil }))
	}
	// Output:
	// first <nil>
	// first <nil>
}
