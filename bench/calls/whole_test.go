package calls

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"testing"

	"github.com/resilient/resilient/command"
)

// The time is for a whole stream, whose items cost nothing to make.
func BenchmarkWideStream(b *testing.B) {
	for _, length := range []int{1, 1000} {
		numbers := command.Must(command.NewStream(command.NewRegistry(), command.Spec[int, iter.Seq2[int, error]]{
			Name: "bench",
			Run: func(context.Context, int) (iter.Seq2[int, error], error) {
				return func(yield func(int, error) bool) {
					for i := 0; i < length && yield(1, nil); i++ {
					}
				}, nil
			},
		}))
		read := func(ctx context.Context, _ int) (sum int, _ error) {
			for n, err := range numbers.Execute(ctx, 0) {
				if err != nil {
					return 0, err
				}
				sum += n
			}
			return sum, nil
		}
		b.Run(fmt.Sprint(length, "/default"), func(b *testing.B) { measure(b, read, 1, func(int) int { return length }) })
	}
}

func BenchmarkWideEndpoints(b *testing.B) {
	for _, n := range []int{3, 64} {
		spec := command.Spec[int, int]{Run: ignoresContext}
		for i := range n {
			spec.Endpoints = append(spec.Endpoints, command.Endpoint[int]{Name: "e" + strconv.Itoa(i)})
		}
		row(b, fmt.Sprint(n, "/default"), configured(spec, nil))
	}
}

func BenchmarkWideQuota(b *testing.B) {
	row(b, "named/default", configured(command.Spec[int, int]{Run: ignoresContext, Quota: func(context.Context, int) string { return "key" }}, nil))
}
