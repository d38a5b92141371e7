package child

import (
	"os/exec"
	"syscall"
)

// DieWithParent keeps cmd from outliving a test process that crashes or times out.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
