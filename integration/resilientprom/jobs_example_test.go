package resilientprom_test

import (
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/resilientprom"
)

func ExampleNewJobCollector() {
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer queue.Close()

	prometheus.MustRegister(resilientprom.NewJobCollector(queue))
	// Output:
}
