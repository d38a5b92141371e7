package chaos_test

import (
	"context"
	"fmt"
	"log"

	"github.com/resilient/resilient/chaos"
)

func Example() {
	ctx := context.Background()
	faults, err := chaos.New(chaos.Settings{Enabled: true, ErrorRate: 1})
	if err != nil {
		log.Fatal(err)
	}
	_, err = chaos.Do(ctx, faults, func(context.Context) (string, error) { return "fine", nil })
	fmt.Println(err)
	// Output: chaos: injected failure
}
