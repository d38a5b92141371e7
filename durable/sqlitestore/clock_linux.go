package sqlitestore

import "golang.org/x/sys/unix"

// machineTime is in nanoseconds, on a clock that all processes share and that
// nobody can set: the one that Go's timers use.
func machineTime() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t) // it fails only for an unknown clock
	return t.Nano()
}
