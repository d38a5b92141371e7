package main

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

const (
	silentAt     = 3 * time.Second
	silenceLasts = 35 * time.Second
)

// middlebox relays TCP connections. Like a NAT that has lost its table, it can
// stop relaying those that are open and tell neither end.
type middlebox struct {
	net.Listener
	generation atomic.Int64
}

func (m *middlebox) serve(target string) {
	for {
		near, err := m.Accept()
		if err != nil {
			return
		}
		far, generation := command.Must(net.Dial("tcp", target)), m.generation.Load()
		go m.relay(near, far, generation)
		go m.relay(far, near, generation)
	}
}

func (m *middlebox) relay(from, to net.Conn, generation int64) {
	defer to.Close()
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if m.generation.Load() != generation {
			time.Sleep(time.Hour)
		}
		_, _ = to.Write(buffer[:n])
		if err != nil {
			return
		}
	}
}

func silence() {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	own := server.Client().Transport.(*http.Transport)
	http.DefaultTransport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: own.TLSClientConfig.RootCAs, MinVersion: tls.VersionTLS12}

	var rows []func() string
	for _, perSecond := range []int{1, 100} {
		row := func(name string, base http.RoundTripper) {
			rows = append(rows, func() string {
				return fmt.Sprintf("| %s | %d | %s |", name, perSecond, goSilent(server, base, perSecond))
			})
		}
		row("The default", nil)
		row("Yours, wrapped, with no pings", struct{ http.RoundTripper }{own.Clone()})
	}
	printEach("| Base | Calls a second | Last slow or failed call ends after | Calls lost |", rows)
}

func goSilent(server *httptest.Server, base http.RoundTripper, perSecond int) string {
	box := &middlebox{Listener: command.Must(net.Listen("tcp", "127.0.0.1:0"))}
	go box.serve(server.Listener.Addr().String())
	client := command.Must(resilienthttp.NewClient(command.NewRegistry(), resilienthttp.Options{Name: "drill", Base: base}))
	time.AfterFunc(silentAt-time.Millisecond, func() { box.generation.Add(1) })
	calls := offer(client, "https://"+box.Addr().String(), perSecond, silentAt+silenceLasts)

	over := silentAt
	for _, c := range calls {
		if c.failed || c.took > time.Second {
			over = max(over, c.began+c.took)
		}
	}
	return fmt.Sprintf("%v | %d", (over - silentAt).Round(time.Second/10), failures(calls))
}
