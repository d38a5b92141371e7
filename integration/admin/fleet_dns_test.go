package admin_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// newResolver answers for every name with 127.0.0.N for each byte N of *hosts, and
// fails while that is nil.
func newResolver(t *testing.T, hosts *atomic.Pointer[[]byte]) *net.Resolver {
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Close() })
	go func() {
		for query := make([]byte, 1500); ; {
			_, client, err := server.ReadFrom(query)
			if err != nil {
				return
			}
			end := 12
			for query[end] != 0 {
				end += 1 + int(query[end])
			}
			reply := append([]byte{query[0], query[1], 0x85, 0x80, 0, 1, 0, 0, 0, 0, 0, 0}, query[12:end+5]...)
			if record := hosts.Load(); record == nil {
				reply[3] |= 2 // the server has failed
			} else if binary.BigEndian.Uint16(query[end+1:]) == 1 { // of type A
				reply[7] = byte(len(*record))
				for _, host := range *record {
					reply = append(reply, 0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, host)
				}
			}
			_, _ = server.WriteTo(reply, client)
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}
}

func TestFleetFollowsADNSRecord(t *testing.T) {
	port, processes := 0, make(map[int]*fixture)
	for host := 2; host <= 4; host++ {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.%d:%d", host, port))
		if err != nil {
			t.Skipf("this system has only one loopback address: %v", err)
		}
		port, processes[host] = listener.Addr().(*net.TCPAddr).Port, newFixture(t)
		processes[host].add(spec{Name: "users"})
		server := &http.Server{Handler: processes[host].handler}
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(func() { _ = server.Close() })
	}
	var hosts atomic.Pointer[[]byte]
	hosts.Store(&[]byte{2, 3})
	address := fmt.Sprint("shop.test.:", port)
	name := func(host int) string { return fmt.Sprintf("%s (127.0.0.%d)", address, host) }
	handler, err := admin.NewFleet(t.Context(),
		admin.Fleet{Addresses: []string{address}, Token: token, Resolver: newResolver(t, &hosts), Transport: new(http.Transport)},
		admin.Options{Token: token, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	f := &fixture{T: t, handler: handler}
	await := func(holds func(adminapi.Fleet) bool) adminapi.Fleet {
		require.Eventually(t, func() bool { return holds(f.status("").Fleet) }, time.Minute, 50*time.Millisecond)
		return f.status("").Fleet
	}
	first := f.change("set", setLimit)
	assert.Equal(t, "arrived arrived", fates(first.Change))
	assert.Equal(t, "3s", get[adminapi.Settings](processes[3], "settings?name=users").Find("timeout.limit").Value)

	hosts.Store(&[]byte{3, 4})
	fleet := await(func(fleet adminapi.Fleet) bool { return fleet.Processes[0].Name == name(3) })
	assert.Zero(t, fleet.Processes[0].Joined)
	assert.NotZero(t, fleet.Processes[1].Joined)
	assert.Subset(t, feedKinds(f), []string{adminapi.ProcessJoined, adminapi.ProcessLeft})

	assert.Equal(t, "left arrived lost", fates(f.listed(first)))

	hosts.Store(nil)
	c := f.change("set", `{"name": "users", "values": {"timeout.limit": "4s"}}`).Change
	assert.Equal(t, "uncertain arrived arrived", fates(c), "a resolver that fails takes no process away, but there may be more")
	assert.Equal(t, address, c.Processes[0].Process)
}
