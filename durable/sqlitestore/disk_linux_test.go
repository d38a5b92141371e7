package sqlitestore_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

// onSmallDisk runs the test again in a process that has a mount namespace of its
// own, where it returns a directory on a file system of 4 MiB.
func onSmallDisk(t *testing.T) (dir string, inside bool) {
	const variable = "SQLITESTORE_SMALL_DISK"
	if dir := os.Getenv(variable); dir != "" {
		if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=4m"); err != nil {
			t.Skip("cannot mount a small file system: ", err)
		}
		return dir, true
	}
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), variable+"="+t.TempDir())
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || strings.Contains(string(out), "--- SKIP") {
		t.Skipf("no small file system here: %v\n%s", err, out)
	}
	require.NoError(t, err, "%s", out)
	return "", false
}

func TestFullDiskIsAClearErrorAndLosesNothing(t *testing.T) {
	dir, inside := onSmallDisk(t)
	if !inside {
		return
	}
	ballast := filepath.Join(dir, "ballast")
	require.NoError(t, os.WriteFile(ballast, make([]byte, 3<<20), 0o600))
	queue, err := durable.New(open(t, filepath.Join(dir, "jobs.db")), durable.Options{})
	require.NoError(t, err)
	defer queue.Close()
	kind, err := durable.Register(queue, durable.Spec[string, int]{
		Kind: "length",
		Run:  func(_ context.Context, s string) (int, error) { return len(s), nil },
	})
	require.NoError(t, err)

	acknowledged, input := -1, strings.Repeat("x", 50_000)
	for err == nil {
		acknowledged++
		err = kind.Enqueue(t.Context(), strconv.Itoa(acknowledged), input)
	}
	require.ErrorIs(t, err, durable.ErrStoreFull)
	require.ErrorContains(t, err, "jobs.db")
	require.Positive(t, acknowledged)
	_, err = kind.Do(t.Context(), "more", input)
	require.ErrorIs(t, err, durable.ErrStoreFull)

	require.NoError(t, os.Remove(ballast))
	require.NoError(t, queue.Drain(t.Context()))
	for i := range acknowledged {
		result, err := kind.Wait(t.Context(), strconv.Itoa(i))
		require.NoError(t, err)
		require.Equal(t, len(input), result.Value)
	}
}
