package command_test

import (
	"errors"
	"fmt"
	"log"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
)

func ExampleRegistry_Change() {
	reg := command.NewRegistry()
	if err := errors.Join(reg.Declare("mail", nil), reg.Set("mail", map[string]string{"retry.enabled": "on"})); err != nil {
		log.Fatal(err)
	}

	// Stop all retries, whatever was set for single commands and groups.
	receipt, err := reg.Change(config.Change{
		Scope:      config.Scope{Name: "*"},
		Set:        map[string]string{"retry.enabled": "off"},
		Everywhere: true,
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(command.Must(reg.Settings("mail")).Retry.Enabled)

	// Put every override back where it was.
	if err := reg.Undo(receipt); err != nil {
		log.Fatal(err)
	}
	fmt.Println(command.Must(reg.Settings("mail")).Retry.Enabled)
	// Output:
	// false
	// true
}
