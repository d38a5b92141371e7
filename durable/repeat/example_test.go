package repeat_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
)

func Example() {
	var polls atomic.Int64
	exports := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if polls.Add(1) < 3 {
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	imports := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer exports.Close()
	defer imports.Close()
	ctx, store := context.Background(), durable.NewMemoryStore() // or sqlitestore, or etcdstore

	queue, err := durable.New(store, durable.Options{})
	if err != nil {
		log.Panic(err)
	}
	defer queue.Close()

	page := func(_ context.Context, m repeat.Message) error {
		fmt.Printf("%s gave up after %d attempts: %s\n", m.ID, m.Attempts, m.Error)
		return nil
	}
	repeater, err := repeat.New(queue, repeat.Options{Notifiers: []repeat.Notifier{page}})
	if err != nil {
		log.Panic(err)
	}

	result, err := repeater.Do(ctx, "import-42", repeat.Plan{
		Until:       repeat.Call{URL: exports.URL + "/42"},
		Then:        repeat.Call{URL: imports.URL, Method: http.MethodPost},
		MaxAttempts: 3,
		Wait:        10 * time.Millisecond,
	})
	fmt.Println(result.State, "at the step", result.Step)
	fmt.Println(err)
	// Output:
	// import-42 gave up after 3 attempts: 503 Service Unavailable
	// failed at the step then
	// job "import-42": retries exhausted after attempt 3 (no attempts left): #1-3 503 Service Unavailable
}

func ExampleCall_String() {
	fmt.Println(repeat.Call{URL: "https://ann:secret@example.com/exports/42?token=secret"})
	// Output: GET https://example.com/exports/42?...
}
