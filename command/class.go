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

// unmark gives s the error err without its marks, and returns its class if it had one.
func (s *status) unmark(err error) (class Class, marked bool) {
	errs.Walk(err)
	for {
		switch e := err.(type) { //nolint:errorlint // a wrapped mark speaks of an inner call
		case *errs.Unsent:
			err, s.reach = e.Err, unsent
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
	default:
		s.verdict, s.health = failed, circuit.Failure
	}
}
