// Command readme is the program on the README's first screen.
package main

import (
	"context"
	"fmt"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/fallback"
)

func main() {
	greet := command.Must(command.New(command.NewRegistry(), command.Spec[string, string]{
		Name: "greet",
		Run: func(_ context.Context, name string) (string, error) {
			time.Sleep(time.Minute) // a dependency that hangs
			return "Hello, " + name, nil
		},
		Fallback: fallback.Value[string]("Hello, whoever you are"),
		Settings: func(s *config.Settings) { s.Timeout.Limit = 200 * time.Millisecond },
	}))
	fmt.Println(greet.Execute(context.Background(), "gopher")) // Hello, whoever you are <nil>
}
