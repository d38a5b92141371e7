package durable

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// format is the version of the stored form. A change that an older release
// would misread, or drop when it rewrites a record, needs a new one.
const format = 1

// record is one version of a stored job. It is immutable once it has been written.
type record struct {
	Format int `json:"format"`
	Job
	// Write names the write that stored it, so that a write sent twice knows itself.
	Write string `json:"write"`
	// Began is when the first attempt of the step started.
	Began time.Time `json:"began,omitzero"`
	// Crashes counts the latest attempts in a row whose process died.
	Crashes int `json:"crashes,omitempty"`
	// Reruns counts the calls of Queue.Retry.
	Reruns int `json:"reruns,omitempty"`

	revision int64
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

// marshal is json.Marshal without the escapes for HTML, which would make a
// payload up to six times its size.
func marshal(v any) ([]byte, error) {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSuffix(b.Bytes(), []byte("\n")), err
}

// parse reads what a store holds under id. It returns nil for a missing record.
func parse(id string, stored Record) (*record, error) {
	if stored.Revision == 0 {
		return nil, nil
	}
	r := &record{revision: stored.Revision}
	// A field of another type does not keep Unmarshal from setting the format.
	err := json.Unmarshal(stored.Data, r)
	if r.Format > format {
		return nil, fmt.Errorf("%w: it has format %d, and this release reads up to %d: upgrade", ErrUnreadable, r.Format, format)
	}
	if err == nil {
		err = r.validate(id)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: it is damaged: %w", ErrUnreadable, err)
	}
	return r, nil
}

func (r *record) validate(id string) error {
	gaveUp := r.State == Failed || r.Step == GiveUpStep
	for _, rule := range []struct {
		field string
		holds bool
	}{
		{"format", r.Format == format},
		{"id", r.ID == id},
		{"kind", checkName("kind", r.Kind) == nil},
		{"state", slices.Contains(states, r.State)},
		{"step", r.Step != ""},
		{"input", len(r.Input) > 0},
		{"result", r.State != Succeeded || len(r.Result) > 0 && !gaveUp},
		{"attempt", r.Attempt >= 0 && (r.State != Running || r.Attempt > 0) && (r.State != Waiting || r.Attempt < math.MaxInt)},
		{"owner", !strings.ContainsAny(r.Owner, "/.") && (r.State == Waiting || (r.Owner != "") == (r.State == Running))},
		{"time", inUTC(r.Created, r.Due, r.Started, r.Finished, r.Began)},
		{"history", !slices.ContainsFunc(r.History, func(a Attempt) bool { return !a.valid() })},
		{"failure", gaveUp == (r.Failure != nil) && (!gaveUp || r.Failure.valid())},
	} {
		if !rule.holds {
			return fmt.Errorf("its %s is missing or wrong", rule.field)
		}
	}
	return nil
}

func (a Attempt) valid() bool { return a.Step != "" && a.Number > 0 && inUTC(a.Started, a.Ended) }

func (f *Failure) valid() bool {
	known := f.Reason == SetAside || f.Reason != "" && slices.Contains(reasons, f.Reason)
	return known && f.Last.valid() && f.Last.Step != GiveUpStep && f.Last.Error != ""
}

func inUTC(times ...time.Time) bool {
	return !slices.ContainsFunc(times, func(t time.Time) bool { return t.Location() != time.UTC })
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
