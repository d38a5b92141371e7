package jobs

import (
	"fmt"
	"io"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// onTerminal gives p a pseudo-terminal of that width as its output.
func (p *toolProcess) onTerminal(width uint16) *toolProcess {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(p.t, err)
	p.t.Cleanup(func() { screen.Close() })
	fd := int(screen.Fd())
	require.NoError(p.t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	require.NoError(p.t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: width}))
	n, err := unix.IoctlGetInt(fd, unix.TIOCGPTN)
	require.NoError(p.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(p.t, err)
	defer terminal.Close()
	p.cmd.Stdout, p.cmd.Stderr = terminal, terminal
	go func() { _, _ = io.Copy(&p.stdout, screen) }() // it ends with an error when the process does
	return p.launch()
}

func TestRepeatCountsDownOnATerminal(t *testing.T) {
	t.Parallel()
	const erase = "\r\x1b[K"
	shell, site := newToolShell(t), newScriptedSite(t, replyWith(503))
	args := []string{"repeat", site.URL, "--wait", "1h", "--store", "memory"}
	wide, narrow := shell.prepare(args...).onTerminal(80), shell.prepare(args...).onTerminal(15)
	dumb := shell.with("TERM=dumb").prepare(args...).onTerminal(80)

	wide.prints(erase + "attempt 2/10 in 59m").signal(os.Interrupt).prints(erase + "resilient: interrupted").exits(2)
	assert.NotContains(t, narrow.prints(erase+"attempt 2/10"+erase).output(), "attempt 2/10 in")
	assert.NotContains(t, dumb.prints("next in").output(), erase)
}
