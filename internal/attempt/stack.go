package attempt

// Deep marks the input type of a command whose Run goes as deep as a network
// client does. A job starts on a fresh goroutine, whose stack would be copied once
// or twice on the way down, at a cost that rises with the number of frames on it.
// Such a job's stack is grown at the start, while it has one frame.
type Deep interface{ NeedsDeepStack() }

// GrowStack does the same for a fresh goroutine that is about to run a command, or a shared run.
func GrowStack() { growStack(false) }

// growStack has a large frame, and never pays for clearing it.
//
//go:noinline
func growStack(use bool) {
	if use {
		var room [5 << 10]byte
		hold(room[:])
	}
}

//go:noinline
func hold([]byte) {}

// entry returns the first function of a job's goroutine. It is not generic, since
// the runtime reads that function's whole name at the goroutine's start and end.
//
//go:noinline
func entry(deep bool, work func()) func() {
	return func() {
		if deep {
			growStack(false)
		}
		work()
	}
}
