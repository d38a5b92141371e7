package retrypolicy

// This file has the steps of [Policy.Do], for code that takes them itself, as a
// durable job does between its attempts.

// Rules returns a copy of the part of p that decides whether and when to try again.
func (p *Policy[T]) Rules() Rules { return p.spec.Rules }

// Judge returns the failure that an attempt amounts to: its error, [ErrRefused] if
// [Policy.FailIf] refuses its result, or nil.
func (p *Policy[T]) Judge(result T, err error) error {
	if err == nil && p.spec.failIf != nil && p.spec.failIf(result) {
		return ErrRefused
	}
	return err
}

// Notify gives f to the subscribers of [Policy.OnFailure].
func (p *Policy[T]) Notify(f Failure[T]) {
	for _, fn := range p.spec.subscribers {
		fn(f)
	}
}

// DefaultResult returns what [Policy.Default] was given, if it was called.
func (p *Policy[T]) DefaultResult() (v T, ok bool) {
	if p.spec.standIn == nil {
		return v, false
	}
	return *p.spec.standIn, true
}
