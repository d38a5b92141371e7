package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
)

var errDown = errors.New("dial tcp 192.0.2.1:443: connection refused")

// The requests of one refresh of the overview.
var pageRefresh = []string{"status?offset=0&limit=50&history=true", "feed?limit=50"}

// commands makes n commands that return what they are given.
func commands(reg *command.Registry, n int) (all []*command.Command[error, int]) {
	for i := range n {
		all = append(all, command.Must(command.New(reg, command.Spec[error, int]{
			Name:     fmt.Sprintf("service%05d.get", i),
			Run:      func(_ context.Context, err error) (int, error) { return 0, err },
			Settings: func(s *config.Settings) { s.Timeout.Inline, s.Circuit.Enabled = true, i%10 == 0 },
		})))
	}
	return all
}

// traffic calls each command three times. One call fails, and for every tenth command all do.
func traffic(all []*command.Command[error, int]) {
	for i, c := range all {
		for _, outcome := range []error{errDown, nil, nil} {
			if i%10 == 0 {
				outcome = errDown
			}
			_, _ = c.Execute(context.Background(), outcome)
		}
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

const sizeVariable = "BENCH_ADMIN_COMMANDS"

// TestServer is the server of BenchmarkRefresh, in a process of its own. Only a
// test can have the fake clock that fills ten minutes of history in seconds.
// Every command is busy throughout, and every tenth is failing.
func TestServer(t *testing.T) {
	n, err := strconv.Atoi(os.Getenv(sizeVariable))
	if err != nil {
		t.Skip("BenchmarkRefresh runs this")
	}
	synctest.Test(t, func(t *testing.T) {
		reg := command.NewRegistry()
		all := commands(reg, n)
		traffic(all)
		before := liveHeap()
		handler := admin.New(t.Context(), reg, admin.Options{})
		for range 121 {
			time.Sleep(5 * time.Second)
			traffic(all)
		}
		server := httptest.NewServer(handler) // waiting on a socket stops the fake clock
		defer server.Close()
		fmt.Println(server.URL, liveHeap()-before)
		_, _ = io.Copy(io.Discard, os.Stdin)
		runtime.KeepAlive(all)
	})
}

// startServer returns the server's address, and the bytes that its handler holds.
func startServer(b *testing.B, n int) (address string, memory int) {
	_, err := fmt.Sscan(startChild(b, "TestServer", fmt.Sprint(sizeVariable, "=", n)), &address, &memory)
	require.NoError(b, err)
	return address, memory
}

// BenchmarkRefresh goes over HTTP on loopback. "page" is what the dashboard asks
// for: all commands ranked, and the worst 50 with their graphs.
func BenchmarkRefresh(b *testing.B) {
	for _, n := range []int{10, 1000, 10_000} {
		b.Run(fmt.Sprint("commands=", n), func(b *testing.B) {
			address, memory := startServer(b, n)
			measure := func(name string, paths ...string) {
				b.Run(name, func(b *testing.B) {
					var size int64
					for b.Loop() {
						size = 0
						for _, path := range paths {
							size += fetch(b, address+"/api/v1/"+path)
						}
					}
					b.ReportMetric(float64(size)/1000, "kB/op")
					b.ReportMetric(float64(memory)/1e6, "MB-held")
				})
			}
			measure("page", pageRefresh...)
			measure("all", "status")
			measure("all-with-graphs", "status?history=true")
		})
	}
}

func fetch(b *testing.B, address string) int64 {
	response, err := http.Get(address)
	require.NoError(b, err)
	defer response.Body.Close()
	require.Equal(b, http.StatusOK, response.StatusCode)
	size, err := io.Copy(io.Discard, response.Body)
	require.NoError(b, err)
	return size
}
