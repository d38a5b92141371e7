// Command quickstart puts two clients of a local HTTP server through the same
// incidents. One is bare. The other is a command with nothing but a name.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
)

func main() {
	if err := tour(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// An act is a stretch of time in which the servers and the callers behave one way.
type act struct {
	title   string
	length  time.Duration
	rate    int     // calls a second
	failing float64 // share of requests
	retry   bool
}

var acts = []act{
	{title: "The server is healthy.", length: time.Second, rate: 80},
	{title: "It goes down. The circuit opens, and spares it.", length: 2 * time.Second, rate: 80, failing: 1},
	{title: "It recovers. A few calls are lost until a probe finds that out.", length: time.Second, rate: 80},
	{title: "60% of its answers fail. That is no outage, and the successes are kept.", length: 1500 * time.Millisecond, rate: 80, failing: 0.6},
	{title: "10% fail, and retry is switched on with no restart.", length: time.Second, rate: 80, failing: 0.1, retry: true},
	{title: "Callers want four times what it can serve. Once calls are late, a limit finds its capacity.", length: 3 * time.Second, rate: 800},
}

func tour(out io.Writer) error {
	reg := command.NewRegistry()
	weather, err := command.New(reg, command.Spec[string, string]{Name: "weather", Run: get})
	if err != nil {
		return err
	}
	changes := reg.Events().Subscribe(events.CircuitOpened, events.CircuitClosed, events.LimitLowered)
	defer changes.Close()

	bare, protected := newServer(), newServer()
	defer bare.Close()
	defer protected.Close()
	for _, a := range acts {
		fmt.Fprintf(out, "\n%s\n", a.title)
		if a.retry {
			if err := weather.Enable(config.Retry); err != nil {
				return err
			}
		}
		without := make(chan string)
		go func() { without <- a.play(bare, get) }()
		with := a.play(protected, weather.Execute)
		fmt.Fprintf(out, "  bare       %s\n  resilient  %s\n", <-without, with)
		for len(changes.C) > 0 {
			fmt.Fprintf(out, "             > %s\n", (<-changes.C).Reason)
		}
	}
	return nil
}

// play makes the act's calls, each with a deadline of a second, and says how they went.
func (a act) play(s *server, call func(context.Context, string) (string, error)) string {
	s.begin(a.failing)
	var mu sync.Mutex
	var times []time.Duration // of the successes
	var callers sync.WaitGroup
	calls, began := int(a.length.Seconds()*float64(a.rate)), time.Now()
	for i := range calls {
		time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / time.Duration(a.rate))))
		callers.Go(func() {
			ctx, cancel := context.WithTimeout(context.Background(), time.Second)
			defer cancel()
			sent := time.Now()
			if _, err := call(ctx, s.URL); err == nil {
				mu.Lock()
				defer mu.Unlock()
				times = append(times, time.Since(sent))
			}
		})
	}
	callers.Wait()
	line := fmt.Sprintf("%4d of %d calls succeeded, %4d requests reached the server", len(times), calls, s.requests.Load())
	if len(times) > 0 {
		slices.Sort(times)
		line += fmt.Sprintf(", median %v", times[len(times)/2].Round(time.Millisecond))
	}
	return line
}

func get(ctx context.Context, url string) (string, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return "", fmt.Errorf("the server answered %s", resp.Status)
	}
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}
