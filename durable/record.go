package durable

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// record is one version of a stored job. It is immutable once it has been written.
type record struct {
	Job
	// Write identifies the write that stored it, so that a write which is sent again
	// can tell that it was already applied.
	Write string
	// Began is when the first attempt of the step started, if it has.
	Began time.Time
	// Crashes counts the latest attempts in a row whose process died.
	Crashes int
	// Reruns counts the calls of Queue.Retry.
	Reruns int
	// Decoding is set while the owner runs the user's code on the payload ahead of
	// an attempt, so that a crash in that code is counted.
	Decoding bool
	// Checkpoint and Interrupted are for the next attempt's Info.
	Checkpoint  string
	Interrupted bool

	format   int
	revision int64
	// confirmed means that the store cannot lose this version: see Confirmer.
	confirmed bool
}

// job returns a copy that the caller may change.
func (r *record) job() Job {
	j := r.Job
	j.Input, j.Result, j.History = slices.Clone(j.Input), slices.Clone(j.Result), slices.Clone(j.History)
	if j.Failure != nil {
		j.Failure = new(*j.Failure)
	}
	return j
}

func (r *record) validate() error {
	gaveUp := r.State == Failed || r.Step == GiveUpStep
	for _, rule := range []struct {
		field string
		holds bool
	}{
		{"format", r.format >= 1},
		{"kind", checkName("kind", r.Kind) == nil},
		{"state", slices.Contains(states, r.State)},
		{"input", len(r.Input) > 0},
		{"result", r.State != Succeeded || len(r.Result) > 0 && !gaveUp},
		{"attempt", r.Attempt >= 0 && (r.State != Running || r.Attempt > 0) && (r.State != Waiting || r.Attempt < math.MaxInt)},
		{"snoozes", r.Snoozes >= 0 && r.Snoozes < math.MaxInt && (r.Snoozes == 0 || r.SnoozeReason != "")},
		{"owner", !strings.ContainsAny(r.Owner, "/.") && (r.State == Waiting || (r.Owner != "") == (r.State == Running))},
		{"failure", gaveUp == (r.Failure != nil) && (!gaveUp || r.Failure.valid())},
	} {
		if !rule.holds {
			return fmt.Errorf("its %s is missing or wrong", rule.field)
		}
	}
	return nil
}

func (f *Failure) valid() bool {
	known := f.Reason == SetAside || f.Reason != "" && slices.Contains(reasons, f.Reason)
	return known && f.Last.Number > 0 && f.Last.Step != GiveUpStep && f.Last.Error != ""
}

func checkID(id string) error {
	switch {
	case id == "":
		return errors.New("a job needs an id: use one that names the work, such as an order's, or crypto/rand.Text()")
	case len(id) > MaxID:
		return fmt.Errorf("a job's id of %d bytes is not allowed: use at most %d", len(id), MaxID)
	case !printable(id):
		return fmt.Errorf("the job id %q is not allowed: use UTF-8 text without control characters", id)
	}
	return nil
}

func checkName(field, name string) error {
	if name == "" || len(name) > 100 || strings.Contains(name, "/") || !printable(name) {
		return fmt.Errorf("%s: %.100q is not allowed: use 1 to 100 bytes of text without a slash", field, name)
	}
	return nil
}

func printable(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}
