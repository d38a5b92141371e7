// Command modules maintains the modules that go.work lists. The Makefile runs
// it at the top of the repository.
//
//	modules tidy            tidy each go.mod against the code in the tree
//	modules pin             point each module at commits of those it requires, and commit
//	modules check           fail if a pin is stale, or a module does not build without go.work
//	modules oldest DIR...   test modules with the library versions of their own go.mod
package main

import (
	"errors"
	"fmt"
	"os"
)

func main() {
	if err := run(".", os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "modules:", err)
		os.Exit(1)
	}
}

func run(top string, args []string) error {
	if len(args) == 0 {
		return errors.New("give a command: tidy, pin, check or oldest")
	}
	w, err := openWorkspace(top)
	if err != nil {
		return err
	}
	switch args[0] {
	case "tidy":
		return w.tidy()
	case "pin":
		return w.pin()
	case "check":
		return w.check()
	case "oldest":
		return w.testOldest(args[1:])
	}
	return fmt.Errorf("unknown command %q: give tidy, pin, check or oldest", args[0])
}
