package command

import (
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/internal/errs"
)

// Class is what an error from Run means.
type Class uint8

// The classes.
const (
	// Failure counts against the circuit, and is retried and fallen back from.
	Failure Class = iota
	// Answer, such as "not found", comes from a healthy dependency. It is
	// returned as it is, and evicts the cached entry.
	Answer
	// Ignore is fallen back from, but neither retried nor counted.
	Ignore
	// Throttled, such as HTTP's 429, says that this caller must slow down, and not
	// that the dependency is ill. It is retried and fallen back from, but has its
	// own count and moves no circuit. Add the wait with retrypolicy.After.
	Throttled
	// Denied, such as HTTP's 401, is an Answer that may be about this endpoint's own
	// credential, to a call that had no effect. The call moves to another endpoint
	// once, even if it is AtMostOnce. It counts against the first only if the other
	// serves it. Do not use it where the credential is the caller's.
	Denied
)

// Classified gives an error its class, whatever Spec.Classify would say. Return
// it as it is from Run or Check: the command takes the mark off again, and does
// not look for one within another error. Classified(nil, c) is nil.
func Classified(err error, c Class) error {
	if err == nil {
		return nil
	}
	return &errs.Classified{Err: err, Class: uint8(c)}
}

// NotSent marks the error of a run that provably had no effect, such as one that
// could not connect. Even an AtMostOnce command may then retry it, or move it to
// another endpoint. Return it as it is, or around [Classified]. NotSent(nil) is nil.
func NotSent(err error) error {
	if err == nil {
		return nil
	}
	return &errs.Unsent{Err: err}
}

// Refused is [NotSent] for a run that reached the dependency, which turned it away
// unprocessed. Moving it to another endpoint spends one of retry.max_attempts,
// which moving a run that was never sent does not. Refused(nil) is nil.
func Refused(err error) error {
	if err == nil {
		return nil
	}
	return &errs.Unsent{Err: err, Refused: true}
}

// unmark gives s the error err without its marks, and returns its class if it had one.
func (s *status) unmark(err error) (class Class, marked bool) {
	errs.Walk(err)
	for {
		switch e := err.(type) { //nolint:errorlint // a wrapped mark speaks of an inner call
		case *errs.Unsent:
			if err, s.reach = e.Err, unsent; e.Refused {
				s.reach = declined
			}
		case *errs.Classified:
			err, class, marked = e.Err, Class(e.Class), true
		default:
			s.err = err
			return class, marked
		}
	}
}

// classify gives s the meaning of an error from Run or from its stream.
func (c *Command[In, Out]) classify(s *status, err error) {
	class, marked := s.unmark(err)
	if !marked && c.spec.Classify != nil {
		class = c.spec.Classify(s.err)
	}
	s.take(class)
}

// take gives s a class.
func (s *status) take(class Class) {
	switch class {
	case Answer:
		s.verdict, s.health = answered, circuit.Success
	case Ignore:
		s.verdict, s.health, s.reach = failed, circuit.Ignored, final
	case Throttled:
		s.verdict, s.health = throttled, circuit.Ignored
	case Denied:
		s.verdict, s.health, s.reach = answered, circuit.Ignored, declined
	default:
		s.verdict, s.health = failed, circuit.Failure
	}
}

func (s *status) isDenied() bool { return s.verdict == answered && s.health == circuit.Ignored }
