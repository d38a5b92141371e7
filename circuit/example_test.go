package circuit_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"

	"github.com/resilient/resilient/circuit"
)

func Example() {
	ctx := context.Background()
	breaker, err := circuit.New(circuit.DefaultSettings(), circuit.Options{
		OnChange: func(s circuit.State) { fmt.Println("now", s) },
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 21 {
		_, err = circuit.Do(ctx, breaker, func(context.Context) (string, error) { return "", io.EOF })
	}
	fmt.Println(errors.Is(err, circuit.ErrOpen))
	// Output:
	// now open
	// true
}
