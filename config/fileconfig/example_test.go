package fileconfig_test

import (
	"context"
	"fmt"
	"log"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config/fileconfig"
)

func ExampleWatch() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	const path = "testdata/settings.yaml"

	reg := command.NewRegistry()
	if err := fileconfig.Watch(ctx, reg, path); err != nil {
		log.Print(err)
		return
	}

	_ = reg.Declare("users.get", nil) // the file may name commands that come later
	s, _ := reg.Settings("users.get")
	fmt.Println(s.Timeout.Limit, s.Retry.MaxAttempts, s.Circuit.FailureRate)
	// Output: 2s 4 0.3
}

func ExampleParse() {
	_, err := fileconfig.Parse("settings.yaml", []byte("commands:\n  users.get:\n    retry.attempts: 4\n"))
	fmt.Println(err)
	// Output: settings.yaml:3: users.get: unknown key "retry.attempts": did you mean "retry.max_attempts"?
}
