//go:build unix

package admin

import (
	"context"
	"fmt"
	"net/http/httptest"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/resilientprom"
)

// oneGroup returns a registry whose commands are all in one group, which has that many partitions.
func oneGroup(b *testing.B, commands, partitions int) *command.Registry {
	reg := command.NewRegistry()
	for i := range commands {
		c := command.Must(command.New(reg, command.Spec[int, int]{
			Name: fmt.Sprint("hooks.send", i), Group: "hooks",
			Run:       func(context.Context, int) (int, error) { return 0, nil },
			Partition: func(_ context.Context, host int) string { return strconv.Itoa(host) },
		}))
		command.Must(c.Execute(b.Context(), i%partitions))
	}
	require.Len(b, command.Must(reg.Stats("hooks.send0")).Partitions, partitions)
	return reg
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkPartitions shows what partitions add to the cost of 1,000 commands in one group.
func BenchmarkPartitions(b *testing.B) {
	for _, partitions := range []int{1, 1000} {
		b.Run(fmt.Sprint("partitions=", partitions), func(b *testing.B) {
			reg := oneGroup(b, 1000, partitions)
			server := httptest.NewServer(admin.New(b.Context(), reg, admin.Options{}))
			defer server.Close()
			for _, path := range []struct{ name, path string }{{"page", pageRefresh[0]}, {"all", "status"}} {
				b.Run(path.name, func(b *testing.B) {
					for b.Loop() {
						fetch(b, server.URL+"/api/v1/"+path.path)
					}
				})
			}
			b.Run("prometheus", func(b *testing.B) {
				metrics := prometheus.NewRegistry()
				metrics.MustRegister(resilientprom.NewCollector(reg))
				for b.Loop() {
					command.Must(metrics.Gather())
				}
			})
			b.Run("at-rest", func(b *testing.B) {
				before := cpuTime(b)
				for b.Loop() {
					time.Sleep(5 * time.Second) // one step of the history
				}
				b.ReportMetric(100*(cpuTime(b)-before).Seconds()/b.Elapsed().Seconds(), "%-of-a-core")
			})
		})
	}
}
