package resilientprom_test

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientprom"
)

func ExampleNewCollector() {
	reg, mux := command.NewRegistry(), http.NewServeMux()

	prometheus.MustRegister(resilientprom.NewCollector(reg))
	mux.Handle("/metrics", promhttp.Handler())
	// Output:
}
