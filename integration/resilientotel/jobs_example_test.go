package resilientotel_test

import (
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/resilientotel"
)

func ExampleAttachJobs() {
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()

	stop, err := resilientotel.AttachJobs(queue)
	if err != nil {
		panic(err)
	}
	defer stop()
	// Output:
}
