package durable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"
)

// format is the version of the stored form. A change that an older release
// would misread, or drop when it rewrites a record, needs a new one. Every
// format is a JSON object with the field "format".
//
// Format 2 adds the fields snoozes, why, decoding, trace, checkpoint and cut, and
// has more index sections: see keys.go. A record of format 1 becomes one of format 2 with its
// next change, and migrate.go moves the finished ones.
const format = 2

// bytesFormat is format 2 with the field checkpoint_bytes. Only a record whose
// checkpoint is not UTF-8 has it, so older releases can still run all other jobs.
const bytesFormat = 3

// storedJob is a record of any format. It is terse, since etcd's rate falls with each byte.
// Created is in microseconds since 1970, other times in microseconds since that.
type storedJob struct {
	Format  int             `json:"format"`
	Kind    string          `json:"k"`
	State   State           `json:"s"`
	Input   json.RawMessage `json:"in"`
	Result  json.RawMessage `json:"out,omitempty"`
	Step    string          `json:"step,omitempty"` // empty for RunStep
	Attempt int             `json:"n,omitempty"`
	Owner   string          `json:"o,omitempty"`
	Created int64           `json:"t"`
	At      int64           `json:"at,omitempty"` // due, started or finished, by the state
	Began   int64           `json:"b,omitempty"`
	History []storedAttempt `json:"h,omitempty"`
	Failure *storedFailure  `json:"failure,omitempty"`
	Crashes int             `json:"crashes,omitempty"`
	Reruns  int             `json:"reruns,omitempty"`
	Write   string          `json:"w"`

	Snoozes      int    `json:"snoozes,omitempty"`
	SnoozeReason string `json:"why,omitempty"`
	Decoding     bool   `json:"decoding,omitempty"`
	Trace        string `json:"trace,omitempty"`
	Checkpoint   string `json:"checkpoint,omitempty"`
	Interrupted  bool   `json:"cut,omitempty"`

	CheckpointBytes []byte `json:"checkpoint_bytes,omitempty"`
}

type storedAttempt struct {
	Step    string        `json:"step,omitempty"`
	Number  int           `json:"n"`
	Started int64         `json:"at"`
	Ended   int64         `json:"end"`
	Error   string        `json:"error,omitempty"`
	Wait    time.Duration `json:"wait,omitempty"` // in nanoseconds
}

type storedFailure struct {
	Reason      Reason        `json:"reason"`
	Last        storedAttempt `json:"last"`
	GiveUpError string        `json:"give_up_error,omitempty"`
}

// epoch converts the times of one job.
type epoch int64

func (e epoch) offset(t time.Time) int64    { return t.UnixMicro() - int64(e) }
func (e epoch) time(offset int64) time.Time { return time.UnixMicro(int64(e) + offset).UTC() }

func (e epoch) store(a Attempt) storedAttempt {
	return storedAttempt{storeStep(a.Step), a.Number, e.offset(a.Started), e.offset(a.Ended), a.Error, a.Wait}
}

func (e epoch) load(a storedAttempt) Attempt {
	return Attempt{Step: cmp.Or(a.Step, RunStep), Number: a.Number, Started: e.time(a.Started), Ended: e.time(a.Ended), Error: a.Error, Wait: a.Wait}
}

func storeStep(step string) string {
	if step == RunStep {
		return ""
	}
	return step
}

// stateTime returns the field that holds the time of r's state.
func (r *record) stateTime() *time.Time {
	switch r.State {
	case Waiting:
		return &r.Due
	case Running:
		return &r.Started
	}
	return &r.Finished
}

func (r *record) encode() []byte {
	e := epoch(r.Created.UnixMicro())
	s := storedJob{
		Format: r.format, Kind: r.Kind, State: r.State, Input: r.Input, Result: r.Result,
		Step: storeStep(r.Step), Attempt: r.Attempt, Owner: r.Owner, Created: int64(e), At: e.offset(*r.stateTime()),
		Crashes: r.Crashes, Reruns: r.Reruns, Write: r.Write,
		Snoozes: r.Snoozes, SnoozeReason: r.SnoozeReason, Decoding: r.Decoding, Trace: r.Trace,
		Checkpoint: r.Checkpoint, Interrupted: r.Interrupted,
	}
	if !utf8.ValidString(r.Checkpoint) {
		s.Format, s.Checkpoint, s.CheckpointBytes = bytesFormat, "", []byte(r.Checkpoint)
	}
	if !r.Began.IsZero() {
		s.Began = e.offset(r.Began)
	}
	for _, a := range r.History {
		s.History = append(s.History, e.store(a))
	}
	if f := r.Failure; f != nil {
		s.Failure = &storedFailure{f.Reason, e.store(f.Last), f.GiveUpError}
	}
	return s.marshal()
}

// parse reads what a store holds under id. It returns nil for a missing record.
func parse(id string, stored Record) (*record, error) {
	if stored.Revision == 0 {
		return nil, nil
	}
	// A field of another type does not keep Unmarshal from setting the format.
	var s storedJob
	err := json.Unmarshal(stored.Data, &s)
	if s.Format > bytesFormat {
		return nil, fmt.Errorf("%w: it has format %d, and this release reads up to %d: upgrade", ErrUnreadable, s.Format, bytesFormat)
	}
	r := s.record(id, stored.Revision)
	if err == nil {
		err = r.validate()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: it is damaged: %w", ErrUnreadable, err)
	}
	return r, nil
}

func (s *storedJob) record(id string, revision int64) *record {
	e := epoch(s.Created)
	r := &record{
		Job: Job{
			ID: id, Kind: s.Kind, State: s.State, Input: s.Input, Result: s.Result,
			Step: cmp.Or(s.Step, RunStep), Attempt: s.Attempt, Owner: s.Owner, Created: e.time(0),
			Snoozes: s.Snoozes, SnoozeReason: s.SnoozeReason, Trace: s.Trace,
		},
		Write: s.Write, Began: e.time(s.Began), Crashes: s.Crashes, Reruns: s.Reruns, Decoding: s.Decoding,
		Checkpoint: s.Checkpoint + string(s.CheckpointBytes), Interrupted: s.Interrupted,
		format: s.Format, revision: revision,
	}
	*r.stateTime() = e.time(s.At)
	for _, a := range s.History {
		r.History = append(r.History, e.load(a))
	}
	if f := s.Failure; f != nil {
		r.Failure = &Failure{f.Reason, e.load(f.Last), f.GiveUpError}
	}
	return r
}
