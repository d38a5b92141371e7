//go:build !linux

package sqlitestore

import "time"

// machineTime is in nanoseconds, on a clock that all processes share. Setting it
// can end a lease early, which costs the attempts under way and nothing else.
func machineTime() int64 { return time.Now().UnixNano() }
