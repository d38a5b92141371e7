// Package ports reserves loopback ports for servers that bind them later, or again
// after a restart. A port from listening on ":0" will not do: once it is closed, the
// system may give it to any other listener or connection.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
)

// Ports are drawn from below those that the system hands out. So is the one at
// busOffset above each, which Redis takes for a cluster's bus.
const first, busOffset = 12_000, 10_000

// A claim is a UDP socket with the port's number. It keeps other test processes
// away, and leaves the TCP port free. These are kept from the garbage collector.
var (
	mu     sync.Mutex
	claims []net.PacketConn
)

// Reserve returns a free TCP port that no other test gets while this process lives.
func Reserve(tb testing.TB) int {
	tb.Helper()
	for range 100 {
		if port := first + rand.IntN(busOffset); claim(port) && isFree(port) && isFree(port+busOffset) {
			return port
		}
	}
	tb.Fatal("no port is free")
	return 0
}

// Address is [Reserve], as host and port.
func Address(tb testing.TB) string {
	tb.Helper()
	return address(Reserve(tb))
}

func address(port int) string { return fmt.Sprint("127.0.0.1:", port) }

func claim(port int) bool {
	socket, err := net.ListenPacket("udp", address(port))
	if err != nil {
		return false
	}
	mu.Lock()
	defer mu.Unlock()
	claims = append(claims, socket)
	return true
}

func isFree(port int) bool {
	listener, err := net.Listen("tcp", address(port))
	return err == nil && listener.Close() == nil
}
