//go:build unix

package pgtest

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// The servers refuse to run as root, so root runs them as the user nobody.
const nobody = 65534

func giveToServerUser(t testing.TB, path string) {
	t.Helper()
	if os.Geteuid() == 0 {
		require.NoError(t, os.Chown(path, nobody, nobody))
	}
}

func runAsServerUser(_ testing.TB, cmd *exec.Cmd) {
	if os.Geteuid() != 0 {
		return
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
}

// killWithChildren kills each child by its id, since PostgreSQL gives each a
// process group of its own. The parent is stopped first, so that it neither
// starts another nor frees an id.
func killWithChildren(parent *os.Process) error {
	if err := parent.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	defer parent.Kill() //nolint:errcheck // it has just taken a signal
	children, err := exec.Command("pgrep", "-P", strconv.Itoa(parent.Pid)).Output()
	for _, field := range strings.Fields(string(children)) {
		if id, _ := strconv.Atoi(field); id > 0 {
			_ = syscall.Kill(id, syscall.SIGKILL) // it may have ended by itself
		}
	}
	return err
}
