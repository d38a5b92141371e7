//go:build !unix

package pgtest

import (
	"os"
	"os/exec"
	"testing"
)

func giveToServerUser(testing.TB, string) {}

func runAsServerUser(t testing.TB, _ *exec.Cmd) { t.Skip("the test servers need Unix") }

func killWithChildren(parent *os.Process) error { return parent.Kill() }
