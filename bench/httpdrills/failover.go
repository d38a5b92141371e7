package main

import (
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilienthttp"
)

const (
	callsPerSecond = 300
	usualLatency   = 20 * time.Millisecond // give or take a quarter
	faultAt        = 4 * time.Second
	healAt         = 16 * time.Second
	drillLasts     = 28 * time.Second
)

// replica is a server that can be made to fail.
type replica struct {
	address  string
	server   *http.Server
	slowness atomic.Int64 // a factor of its latency, less one
	served   atomic.Int64
}

func (r *replica) start() {
	listener := command.Must(net.Listen("tcp", r.address))
	r.address = listener.Addr().String()
	server := &http.Server{Handler: r, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}
	r.server = server
	go func() { _ = server.Serve(listener) }()
}

func (r *replica) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	latency := usualLatency*3/4 + rand.N(usualLatency/2)
	select {
	case <-time.After(latency * time.Duration(1+r.slowness.Load())):
		r.served.Add(1)
		_, _ = io.WriteString(w, "ok")
	case <-req.Context().Done():
	}
}

func failOver() {
	wellAgain := func(r *replica) { r.slowness.Store(0) }
	var rows []func() string
	for _, place := range []struct {
		name string
		rank int // of the two that stay healthy
	}{{"one of a rank", 0}, {"the only best", 1}} {
		row := func(name string, fault, heal func(*replica)) {
			rows = append(rows, func() string { return "| " + place.name + " " + name + loseOne(place.rank, fault, heal) })
		}
		row("dies", func(r *replica) { _ = r.server.Close() }, (*replica).start)
		row("hangs", func(r *replica) { r.slowness.Store(1e6) }, wellAgain)
		row("turns 10 times slower", func(r *replica) { r.slowness.Store(9) }, wellAgain)
	}
	printEach("| Fault | Calls lost | Normal p99 | p99 back within twice that after | p99 from 2 s on | Traffic returns after |", rows)
}

// loseOne makes the first of three endpoints fail, and later heals it.
func loseOne(othersRank int, fault, heal func(*replica)) string {
	options := resilienthttp.Options{Name: "drill"}
	var replicas [3]replica
	for i := range replicas {
		r := &replicas[i]
		r.address = "127.0.0.1:0"
		r.start()
		options.Endpoints = append(options.Endpoints, resilienthttp.Endpoint{URL: "http://" + r.address, Rank: min(i, othersRank)})
	}
	client := command.Must(resilienthttp.NewClient(command.NewRegistry(), options))
	returned := make(chan string)
	go func() {
		time.Sleep(faultAt)
		fault(&replicas[0])
		time.Sleep(healAt - faultAt)
		heal(&replicas[0])
		returned <- awaitTraffic(&replicas[0])
	}()
	calls := offer(client, options.Endpoints[0].URL, callsPerSecond, drillLasts)

	normal := p99(calls, time.Second, faultAt-time.Second/2)
	back := healAt
	for from := healAt - time.Second; from >= faultAt && p99(calls, from, from+time.Second) <= 2*normal; from -= time.Second / 10 {
		back = from
	}
	return fmt.Sprintf(" | %d of %d | %v | %v | %v | %s |", failures(calls), len(calls), normal.Round(time.Millisecond),
		back-faultAt, p99(calls, faultAt+2*time.Second, healAt).Round(time.Millisecond), <-returned)
}

// awaitTraffic returns how long r takes to serve a fifth of the calls again.
func awaitTraffic(r *replica) string {
	const step = time.Second / 4
	for waited := step; waited < drillLasts-healAt; waited += step {
		before := r.served.Load()
		time.Sleep(step)
		if r.served.Load()-before >= callsPerSecond/4/5 {
			return waited.String()
		}
	}
	return fmt.Sprint("more than ", drillLasts-healAt)
}
