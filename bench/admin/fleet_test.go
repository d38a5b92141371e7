package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/admin/fleet"
)

const (
	fleetVariable = "BENCH_ADMIN_FLEET"
	fleetSize     = 100 // processes, and commands in each
)

// TestFleetServers is the fleet of BenchmarkFleet: a registry, a handler and a port
// for each process, all in one child process. Every command has a full history.
func TestFleetServers(t *testing.T) {
	if os.Getenv(fleetVariable) == "" {
		t.Skip("BenchmarkFleet runs this")
	}
	synctest.Test(t, func(t *testing.T) {
		var (
			all       []*command.Command[error, int]
			handlers  []http.Handler
			addresses []string
		)
		for range fleetSize {
			reg := command.NewRegistry()
			all, handlers = append(all, commands(reg, fleetSize)...), append(handlers, admin.New(t.Context(), reg, admin.Options{}))
		}
		for range 121 {
			time.Sleep(5 * time.Second)
			traffic(all)
		}
		for _, handler := range handlers {
			server := httptest.NewServer(handler) // waiting on a socket stops the fake clock
			defer server.Close()
			addresses = append(addresses, server.URL)
		}
		fmt.Println(strings.Join(addresses, " "))
		_, _ = io.Copy(io.Discard, os.Stdin)
	})
}

// startChild runs a test of this binary in a process of its own, and returns the first line that it prints.
func startChild(b *testing.B, test, variable string) string {
	child := exec.Command(os.Args[0], "-test.run=^"+test+"$")
	child.Env = append(os.Environ(), variable)
	stdin, err := child.StdinPipe()
	require.NoError(b, err)
	stdout, err := child.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, child.Start())
	b.Cleanup(func() { require.NoError(b, errors.Join(stdin.Close(), child.Wait())) })
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(b, err)
	return line
}

// BenchmarkFleet includes the processes' own work, which here shares the dashboard's CPUs.
func BenchmarkFleet(b *testing.B) {
	addresses := strings.Fields(startChild(b, "TestFleetServers", fleetVariable+"=1"))
	hung, err := net.Listen("tcp", "127.0.0.1:0") // it takes connections and never answers
	require.NoError(b, err)
	defer hung.Close()

	b.Run("page", func(b *testing.B) { benchmarkPage(b, addresses) })
	b.Run("page-one-hangs", func(b *testing.B) { benchmarkPage(b, append(slices.Clone(addresses), hung.Addr().String())) })
	b.Run("tool", func(b *testing.B) { // as resilient status does, over new connections
		for b.Loop() {
			ctx, cancel := context.WithCancel(b.Context())
			status, err := command.Must(fleet.New(ctx, fleet.Config{Addresses: addresses})).Status(ctx, adminapi.StatusQuery{Limit: math.MaxInt})
			cancel()
			require.NoError(b, err)
			require.Equal(b, fleetSize, status.Commands[0].Spread.Processes)
		}
	})
}

// benchmarkPage times a refresh of the overview. The dashboard can let an earlier
// answer of a process stand in, so a refresh counts only once it has a new one of each.
func benchmarkPage(b *testing.B, addresses []string) {
	dashboard := httptest.NewServer(command.Must(admin.NewFleet(b.Context(), admin.Fleet{Addresses: addresses}, admin.Options{})))
	defer dashboard.Close()
	refresh := func() {
		for began, fresh := time.Now(), 0; fresh < fleetSize; {
			response, err := http.Get(dashboard.URL + "/api/v1/" + pageRefresh[0])
			require.NoError(b, err)
			var status adminapi.Status
			require.NoError(b, errors.Join(json.NewDecoder(response.Body).Decode(&status), response.Body.Close()))
			fresh = len(slices.DeleteFunc(status.Fleet.Processes, func(p adminapi.Process) bool { return p.Error != "" || p.LastAnswer.Before(began) }))
		}
		fetch(b, dashboard.URL+"/api/v1/"+pageRefresh[1])
	}
	began := time.Now()
	refresh()
	first := time.Since(began)
	for b.Loop() {
		refresh()
	}
	b.ReportMetric(first.Seconds()*1000, "ms-first")
}
