// Command httpdrills puts the HTTP client, with its default settings, through
// outages on loopback sockets, and prints what its callers saw.
//
//	go run ./httpdrills failover   one of three endpoints dies, hangs or slows down
//	go run ./httpdrills silence    the HTTP/2 connection goes silent
package main

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"
)

func main() {
	drills := map[string]func(){"failover": failOver, "silence": silence}
	if len(os.Args) != 2 || drills[os.Args[1]] == nil {
		log.Fatal("usage: httpdrills failover|silence")
	}
	drills[os.Args[1]]()
}

// call is one request. It began when it was due, whether or not the client kept up.
type call struct {
	began, took time.Duration
	failed      bool
}

// offer starts GETs at a steady rate for the given time, and returns them in order.
func offer(client *http.Client, url string, perSecond int, lasts time.Duration) []call {
	gap := time.Second / time.Duration(perSecond)
	calls, start := make([]call, lasts/gap), time.Now()
	var running sync.WaitGroup
	for i := range calls {
		due := time.Duration(i) * gap
		time.Sleep(due - time.Since(start))
		running.Go(func() {
			err := get(client, url)
			calls[i] = call{began: due, took: time.Since(start) - due, failed: err != nil}
		})
	}
	running.Wait()
	return calls
}

func get(client *http.Client, url string) error {
	resp, err := client.Get(url) //nolint:noctx // the callers set no deadline
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("status %s", resp.Status)
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}

func failures(calls []call) (n int) {
	for _, c := range calls {
		if c.failed {
			n++
		}
	}
	return n
}

// p99 is that of the calls which began in the span from..to.
func p99(calls []call, from, to time.Duration) time.Duration {
	var took []time.Duration
	for _, c := range calls {
		if c.began >= from && c.began < to {
			took = append(took, c.took)
		}
	}
	slices.Sort(took)
	return took[len(took)*99/100]
}

// printEach runs the rows of a table at the same time, and prints them in order.
func printEach(header string, rows []func() string) {
	lines := make([]string, len(rows))
	var running sync.WaitGroup
	for i, row := range rows {
		running.Go(func() { lines[i] = row() })
	}
	running.Wait()
	fmt.Println(header)
	for _, line := range lines {
		fmt.Println(line)
	}
}
