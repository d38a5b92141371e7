// Command quickstart calls a flaky local HTTP server through a command, and
// prints what happens as the server fails and recovers.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/fallback"
)

func main() {
	if err := tour(os.Stdout, 300*time.Millisecond); err != nil {
		log.Fatal(err)
	}
}

// tour makes one call each beat.
func tour(out io.Writer, beat time.Duration) error {
	var failEvery, requests atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if n := failEvery.Load(); n > 0 && requests.Add(1)%n == 0 {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "21.5 °C")
	}))
	defer server.Close()

	reg := command.NewRegistry()
	weather, err := command.New(reg, command.Spec[string, string]{
		Name:     "weather",
		Run:      get,
		Fallback: fallback.Value[string]("no reading"),
		Settings: func(s *config.Settings) {
			s.Circuit.MinCalls, s.Circuit.OpenFor = 5, 6*beat
			s.Retry.Delay = beat / 10
		},
	})
	if err != nil {
		return err
	}
	stop := reg.Events().Observe(func(_ context.Context, e events.Event) { fmt.Fprintln(out, "    event:", e) },
		events.CircuitOpened, events.CircuitHalfOpened, events.CircuitClosed, events.Retrying, events.SettingsChanged)
	defer stop()

	act := func(title string, fail int64, calls int) {
		fmt.Fprintf(out, "\n%s\n", title)
		failEvery.Store(fail)
		for range calls {
			res := weather.ExecuteResult(context.Background(), server.URL)
			fmt.Fprintf(out, "  %-10s  from %v", res.Value, res.Source)
			if res.Cause != nil {
				fmt.Fprintf(out, " (%v)", res.Cause)
			}
			fmt.Fprintln(out)
			time.Sleep(beat)
		}
	}
	act("The server is healthy.", 0, 3)
	act("It goes down. The fallback answers, and the circuit opens to spare it.", 1, 7)
	act("It recovers. A probe finds that out and closes the circuit.", 0, 9)
	act("It turns flaky: every third request fails.", 3, 6)
	fmt.Fprintln(out, "\nRetry is switched on, with no restart.")
	if err := weather.Enable(config.Retry); err != nil {
		return err
	}
	act("The same flaky server, and no caller notices.", 3, 6)

	st := weather.Stats()
	fmt.Fprintf(out, "\n%d calls: %d succeeded, %d fell back, %d failed. p99 of a run: %v.\n",
		st.Calls, st.Succeeded, st.Degraded, st.Failed, st.Latency.Quantile(0.99).Round(time.Microsecond))
	return nil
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
