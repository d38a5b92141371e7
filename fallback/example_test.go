package fallback_test

import (
	"context"
	"fmt"
	"io"

	"github.com/resilient/resilient/fallback"
)

func Example() {
	ctx := context.Background()
	price := func(context.Context, string) (int, error) { return 0, io.EOF }
	fmt.Println(fallback.Do(ctx, "tea", price, fallback.Value[string](3)))
	// Output: 3 <nil>
}
