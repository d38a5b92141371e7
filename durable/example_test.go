package durable_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

func Example() {
	type Order struct {
		Customer string
		Cents    int
	}
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()

	charge, err := durable.Register(queue, durable.Spec[Order, string]{
		Kind:   "charge",
		Policy: retrypolicy.New[string]().MaxAttempts(5).Delay(time.Millisecond),
		Run: func(ctx context.Context, order Order) (string, error) {
			info, _ := durable.Current(ctx)
			if info.Attempt < 3 {
				return "", errors.New("the bank is down")
			}
			return "receipt for " + info.Key, nil
		},
	})
	if err != nil {
		panic(err)
	}

	result, err := charge.Do(ctx, "order-17", Order{Customer: "c-4", Cents: 1250})
	fmt.Println(result.Value, err)
	for _, attempt := range result.History {
		fmt.Println(attempt.Number, attempt.Err())
	}
	// Output:
	// receipt for order-17 <nil>
	// 1 the bank is down
	// 2 the bank is down
	// 3 <nil>
}

func ExampleKind_Enqueue() {
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	greet, err := durable.Register(queue, durable.Spec[string, string]{
		Kind: "greet",
		Run:  func(_ context.Context, name string) (string, error) { return "hello, " + name, nil },
	})
	if err != nil {
		panic(err)
	}

	if err := greet.Enqueue(ctx, "greeting-1", "world"); err != nil {
		panic(err)
	}
	if err := queue.Drain(ctx); err != nil { // a service calls Run instead
		panic(err)
	}
	result, err := greet.Wait(ctx, "greeting-1")
	fmt.Println(result.Value, err)
	// Output: hello, world <nil>
}

func ExampleStep() {
	type Order struct{ Item string }
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	pay := func(context.Context, Order) (string, error) { return "receipt-1", nil }
	ship := func(context.Context, Order, string) (string, error) { return "", errors.New("out of stock") }

	fulfil, err := durable.Register(queue, durable.Spec[Order, string]{
		Kind:   "fulfil",
		Policy: retrypolicy.New[string]().Every(time.Millisecond),
		Run:    pay,
		Then:   []durable.Step[Order, string]{{Name: "ship", Run: ship}},
		OnGiveUp: func(_ context.Context, _ Order, job durable.Job) error {
			fmt.Printf("%s stopped at %s: %v\n", job.ID, job.Failure.Last.Step, job.Err())
			return nil
		},
	})
	if err != nil {
		panic(err)
	}
	result, err := fulfil.Do(ctx, "order-17", Order{})
	fmt.Println(result.State, errors.Is(err, retrypolicy.ErrExhausted))
	// Output:
	// order-17 stopped at ship: retries exhausted after attempt 3 (no attempts left): #1-3 out of stock
	// failed true
}

func ExampleQueue_List() {
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	mail, err := durable.Register(queue, durable.Spec[string, bool]{
		Kind: "mail",
		Run: func(context.Context, string) (bool, error) {
			return false, retrypolicy.Permanent(errors.New("no such mailbox"))
		},
	})
	if err != nil {
		panic(err)
	}
	stop := queue.Subscribe(func(e durable.Event) { fmt.Println(e.ID, e.Kind, e.Err) }, durable.JobFailed)
	defer stop()
	result, _ := mail.Do(ctx, "mail-1", "nobody@example.com")
	fmt.Println(result.State)

	for job, err := range queue.List(ctx, durable.Filter{State: durable.Failed}) {
		if err == nil {
			job, err = queue.Retry(ctx, job.ID)
		}
		fmt.Println(job.ID, job.State, err)
	}
	// Output:
	// mail-1 job_failed no such mailbox
	// failed
	// mail-1 waiting <nil>
}

func ExampleSnooze() {
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	const wait = 10 * time.Millisecond
	looks := 0
	exportIsReady := func() bool {
		looks++
		return looks == 3
	}
	download, err := durable.Register(queue, durable.Spec[string, string]{
		Kind: "download",
		Run: func(_ context.Context, name string) (string, error) {
			if !exportIsReady() {
				return "", fmt.Errorf("the export is not ready: %w", durable.Snooze(wait))
			}
			return name + ".csv", nil
		},
	})
	if err != nil {
		panic(err)
	}
	result, err := download.Do(ctx, "export-1", "orders")
	fmt.Println(result.Value, "at attempt", result.Attempt, err)
	// Output: orders.csv at attempt 1 <nil>
}

func ExampleKind_EnqueueMany() {
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	greet, err := durable.Register(queue, durable.Spec[string, string]{
		Kind: "greet",
		Run:  func(_ context.Context, name string) (string, error) { return "hello, " + name, nil },
	})
	if err != nil {
		panic(err)
	}
	err = greet.EnqueueMany(ctx, []durable.Item[string]{
		{ID: "greeting-1", Input: "world"},
		{ID: "greeting-2", Input: "moon", Due: time.Now().Add(time.Hour)},
	})
	if err != nil {
		panic(err)
	}
	stats, err := queue.Stats(ctx)
	fmt.Println(stats[0].Kind, stats[0].Jobs[durable.Waiting], err)
	// Output: greet 2 <nil>
}

// A later release has renamed one field of the input and dropped another.
func ExampleRegister_changedType() {
	type Charge struct {
		Amount  int             `json:"Cents"`            // renamed
		Retired json.RawMessage `json:"DryRun,omitempty"` // no longer used
	}
	ctx := context.Background()
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	charge, err := durable.Register(queue, durable.Spec[Charge, int]{
		Kind: "charge",
		Run:  func(_ context.Context, c Charge) (int, error) { return c.Amount, nil },
	})
	if err != nil {
		panic(err)
	}
	// This is stored as the earlier release stored it: {"Cents":1250,"DryRun":true}.
	result, err := charge.Do(ctx, "order-17", Charge{Amount: 1250, Retired: json.RawMessage("true")})
	fmt.Println(string(result.Input), result.Value, err)
	// Output: {"Cents":1250,"DryRun":true} 1250 <nil>
}

func ExampleSpec_command() {
	type Order struct{ Cents int }
	queue, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	if err != nil {
		panic(err)
	}
	defer queue.Close()
	bank := command.Must(command.New(command.NewRegistry(), command.Spec[Order, string]{
		Name: "bank",
		Run:  func(_ context.Context, o Order) (string, error) { return fmt.Sprint("charged ", o.Cents), nil },
	}))

	charge, err := durable.Register(queue, durable.Spec[Order, string]{
		Kind:    "charge",
		Command: bank,
		Policy:  retrypolicy.New[string]().MaxAttempts(1),
	})
	if err != nil {
		panic(err)
	}
	result, err := charge.Do(context.Background(), "order-17", Order{1250})
	fmt.Println(result.Value, err)
	// Output: charged 1250 <nil>
}
