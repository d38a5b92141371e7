package errs

// Classified is the mark of command.Classified. It is here so that an adapter can
// find it in the error of a user's rule.
type Classified struct {
	Err   error
	Class uint8 // a command.Class
}

func (c *Classified) Error() string { return c.Err.Error() }
func (c *Classified) Unwrap() error { return c.Err }
