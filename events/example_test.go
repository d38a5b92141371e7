package events_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
)

func Example() {
	reg := command.NewRegistry()
	stop := reg.Events().Observe(func(_ context.Context, e events.Event) {
		fmt.Println(e.Command, e.Kind, e.Err)
	}, events.AttemptFailed)
	defer stop()

	getUser := command.Must(command.New(reg, command.Spec[int, string]{
		Name: "users.get",
		Run:  func(context.Context, int) (string, error) { return "", errors.New("connection refused") },
	}))
	_, _ = getUser.Execute(context.Background(), 42)
	// Output: users.get AttemptFailed connection refused
}
