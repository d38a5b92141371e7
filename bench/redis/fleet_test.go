package redis

import (
	"context"
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/child"
	"github.com/resilient/resilient/internal/testutil/redistest"
)

var (
	runFleet = flag.Bool("fleet", false, "measure a limit that 20 processes share")
	planFlag = flag.String("plan", "", "what one of those processes does, as JSON")
)

// plan is what one process does, and record is what it saw.
type plan struct {
	URL, Output  string
	Rate, Offers float64
	Burst        int
	Start        time.Time
	For          time.Duration
}

type record struct {
	Runs      []time.Duration // when each began, since the start
	Slow      []time.Duration // when each call began that took over 25 ms
	Fallbacks uint64
}

// TestProcess is one process of TestFleet. Its calls do not wait for each other.
func TestProcess(t *testing.T) {
	if *planFlag == "" {
		t.Skip("TestFleet starts this")
	}
	var p plan
	require.NoError(t, json.Unmarshal([]byte(*planFlag), &p))
	var mu sync.Mutex
	var r record
	note := func(list *[]time.Duration, at time.Duration) {
		mu.Lock()
		defer mu.Unlock()
		*list = append(*list, at)
	}
	cmd := limited(connect(t, p.URL), p.Rate, p.Burst, func() { note(&r.Runs, time.Since(p.Start)) })
	var wg sync.WaitGroup
	for i := range int(p.Offers * p.For.Seconds()) {
		time.Sleep(time.Until(p.Start.Add(time.Duration(float64(i) / p.Offers * float64(time.Second)))))
		wg.Go(func() {
			began := time.Since(p.Start)
			_, _ = cmd.Execute(context.Background(), 0)
			if time.Since(p.Start)-began > 25*time.Millisecond {
				note(&r.Slow, began)
			}
		})
	}
	wg.Wait()
	r.Fallbacks = cmd.Stats().Count(events.FleetLimitLost)
	require.NoError(t, os.WriteFile(p.Output, command.Must(json.Marshal(r)), 0o600))
}

// TestFleet offers twice the rate, the nth process 1/n of what the first does.
// After 8 seconds, Redis hangs.
func TestFleet(t *testing.T) {
	if !*runFleet {
		t.Skip("run with -fleet")
	}
	const processes, harmonicSum, healthy, hung = 20, 3.5977, 8 * time.Second, 4 * time.Second
	for _, limit := range []plan{{Rate: 100, Burst: 10}, {Rate: 1000, Burst: 100}, {Rate: 10000, Burst: 100}} {
		server, start := redistest.Start(t), time.Now().Add(2*time.Second)
		var commands []*exec.Cmd
		var outputs []string
		for n := range processes {
			p := limit
			p.URL, p.Output, p.Start, p.For = server.URL, filepath.Join(t.TempDir(), "record"), start, healthy+hung
			p.Offers = 2 * p.Rate / harmonicSum / float64(n+1)
			cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=TestProcess", "-plan", string(command.Must(json.Marshal(p))))
			child.DieWithParent(cmd)
			require.NoError(t, cmd.Start())
			commands, outputs = append(commands, cmd), append(outputs, p.Output)
		}
		time.Sleep(time.Until(start.Add(healthy)))
		server.Hang(time.Minute)

		var all record
		for i, cmd := range commands {
			require.NoError(t, cmd.Wait())
			var r record
			require.NoError(t, json.Unmarshal(command.Must(os.ReadFile(outputs[i])), &r))
			all.Runs, all.Slow, all.Fallbacks = append(all.Runs, r.Runs...), append(all.Slow, r.Slow...), all.Fallbacks+r.Fallbacks
		}
		slices.Sort(all.Runs)
		slices.Sort(all.Slow)
		report := func(phase string, from, to time.Duration) {
			runs := between(all.Runs, from, to)
			t.Logf("rate %v, burst %d, %s: busiest second %d, %.1f%% of the rate used, %d calls over 25 ms", limit.Rate, limit.Burst,
				phase, busiestSecond(runs), 100*float64(len(runs))/limit.Rate/(to-from).Seconds(), len(between(all.Slow, from, to)))
		}
		report("healthy", 0, healthy)
		report("as Redis hangs", healthy-time.Second, healthy+time.Second)
		report("hung", healthy+time.Second, healthy+hung)
		t.Logf("%d fallbacks in %d processes", all.Fallbacks, processes)
		server.Kill()
	}
}

func between(sorted []time.Duration, from, to time.Duration) []time.Duration {
	i, _ := slices.BinarySearch(sorted, from)
	j, _ := slices.BinarySearch(sorted, to)
	return sorted[i:j]
}

// busiestSecond tries a window from each run.
func busiestSecond(sorted []time.Duration) (most int) {
	for _, at := range sorted {
		most = max(most, len(between(sorted, at, at+time.Second)))
	}
	return most
}
