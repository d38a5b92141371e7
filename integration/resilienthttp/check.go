package resilienthttp

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/httpx"
	"github.com/resilient/resilient/retrypolicy"
)

// check says what a response means: nil for an answer, or else the failure, with
// its class and the wait that it asks for.
func (t *Transport) check(r *reply) error {
	x, code := r.exchange, r.resp.StatusCode
	err := t.options.Judge(&r.sent, r.resp, nil)
	if err == nil && code < http.StatusBadRequest {
		t.spared.succeeded(x.shape)
		if resends(r.resp) {
			r.passesDoubtOn = r.noteRefusal()
		}
		return nil
	}
	m := httpx.Of(r.resp)
	r.loan.park()
	m.Unprocessed = m.Unprocessed || classOf(err, command.Failure) == command.Throttled
	if m.Unprocessed || code/100 == 4 {
		r.doubtful = r.noteRefusal() && code/100 == 4 && !m.Replayed
	}
	switch {
	case err == nil && !r.doubtful:
		return r.plainRefusal()
	case err == nil:
		return t.doubtedAnswer(r, m)
	}
	class := command.Failure
	if m.Kind == httpx.Throttled {
		class = command.Throttled
	}
	if class = classOf(err, class); class == command.Throttled {
		t.spared.throttled(x.shape)
	}
	if status, ok := errors.AsType[*StatusError](err); ok && m.Permanent && m.Unprocessed && x.route.failsOver {
		err = status // one endpoint's refusal does not speak for the others
		x.notHere.Store(true)
	}
	err = r.marked(scrub(err), class, m)
	if m.Unprocessed && !r.doubtful && x.consents && r.sentOnce() && !x.kept.isSpent() {
		return command.Refused(err)
	}
	return err
}

// plainRefusal is for a status of 400 or more that is an answer. Only the choice of
// endpoints must tell it from a success: a quick refusal is not speed.
func (r *reply) plainRefusal() error {
	x, class := r.exchange, command.Answer
	if !x.route.failsOver {
		return nil
	}
	if r.resp.StatusCode == http.StatusUnauthorized && r.sentOnce() && x.movesIfDenied() {
		class = command.Denied
	}
	return command.Classified(&StatusError{Code: r.resp.StatusCode}, class)
}

// doubtedAnswer returns the error for a 4xx that an earlier attempt may have caused.
func (t *Transport) doubtedAnswer(r *reply, m httpx.Meaning) error {
	class := command.Ignore
	if r.resp.StatusCode == http.StatusConflict && hasKey(&r.sent) {
		// The first attempt is still being processed, and a later one gets its result.
		// That is no fault of the host, and no reason to pause a whole quota.
		class, m.Asks = command.Throttled, m.Asks && t.options.Quota == nil
	}
	return r.marked(&StatusError{Code: r.resp.StatusCode}, class, m)
}

// marked returns r's failure with its class, its doubt and the wait that it asks for.
func (r *reply) marked(err error, class command.Class, m httpx.Meaning) error {
	if r.doubtful {
		err = fmt.Errorf("%w, and the last got %w", ErrOutcomeUnknown, err)
	}
	if _, own := retrypolicy.AskedWait(err); m.Asks && !own {
		err = retrypolicy.After(err, m.Wait)
	}
	return command.Classified(err, class)
}

// sentOnce reports whether the response is known to be that to the attempt's own
// request. A wrapper may have followed a redirect, after the write was carried out.
func (r *reply) sentOnce() bool { return r.bare || !r.trace.replayed() }

// noteRefusal records that this attempt had no effect, and reports whether another may have had.
func (r *reply) noteRefusal() bool {
	if !r.exchange.write {
		return false
	}
	if r.trace.replayed() && hasKey(&r.sent) {
		r.exchange.effects.Begin()
	}
	return r.exchange.effects.Refused()
}

// scrub returns a judge's verdict with no secret in its text.
func scrub(verdict error) error {
	if _, ours := verdict.(*StatusError); ours { //nolint:errorlint // a wrapper may add text
		return verdict
	}
	return &scrubbed{verdict}
}
