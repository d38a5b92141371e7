package adapter

// GrowStack makes room for a transport's call. An attempt starts on a fresh
// goroutine, whose stack would otherwise be copied once or twice on the way
// down, at a cost that rises with the number of frames on it.
func GrowStack() { reserve(false) }

// reserve has a large frame, and never pays for clearing it.
//
//go:noinline
func reserve(use bool) {
	if use {
		var room [5 << 10]byte
		hold(room[:])
	}
}

//go:noinline
func hold([]byte) {}
