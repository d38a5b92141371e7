package durable

import (
	"errors"
	"fmt"
)

// maxCheckpoint is the most bytes that a checkpoint may have.
const maxCheckpoint = 8 << 10

// WithCheckpoint returns err with text for the next attempt, which finds it in
// [Info.Checkpoint] in whichever process it runs. Return the result from the
// handler: the text is stored with the attempt's failure or snooze. It may hold
// any bytes, up to 8 KiB. With more, the attempt counts as failed, its error says
// why, and the earlier checkpoint stays. Nil stays nil.
func (i Info) WithCheckpoint(err error, text string) error {
	switch {
	case err == nil:
		return nil
	case len(text) > maxCheckpoint:
		return spent(fmt.Errorf("its checkpoint of %d bytes is above %d KiB and was not kept, after: %w", len(text), maxCheckpoint>>10, err))
	}
	return &checkpointError{err, i.ID, text}
}

type checkpointError struct {
	error
	job, text string
}

func (e *checkpointError) Unwrap() error { return e.error }

// checkpointed returns a version of r that holds what the attempt leaves for the next.
func (r *record) checkpointed(e ending) *record {
	if e.err == nil {
		return r
	}
	next := *r
	next.Interrupted = r.Interrupted || e.interrupted
	// The error of a job that ran inside the handler may hold that job's checkpoint.
	if c, ok := errors.AsType[*checkpointError](e.err); ok && c.job == r.ID {
		next.Checkpoint = c.text
	}
	return &next
}
