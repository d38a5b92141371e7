package errs

// Unsent is returned by an adapter's Run, as the error itself and not wrapped,
// when the attempt provably had no effect, such as after a failed dial. Even an
// at-most-once command may then retry. The command removes the marker, so it
// can never speak for a command further out.
type Unsent struct {
	Err     error
	Refused bool // it was sent, and turned away unprocessed
}

func (u *Unsent) Error() string { return u.Err.Error() }
func (u *Unsent) Unwrap() error { return u.Err }
