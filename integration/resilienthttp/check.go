package resilienthttp

import (
	"fmt"
	"net/http"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/httpx/retryafter"
	"github.com/resilient/resilient/internal/layers/retry"
	"github.com/resilient/resilient/retrypolicy"
)

// check says what a response means: nil for an answer, or else the failure, with
// its class and the wait that it asks for.
func (t *Transport) check(r *reply) error {
	err := t.options.Judge(&r.sent, r.resp, nil)
	code := r.resp.StatusCode
	if err == nil && code < http.StatusBadRequest {
		if resends(r.resp) {
			r.noteRefusal()
		}
		return nil
	}
	class := command.Failure
	if code == http.StatusTooManyRequests {
		class = command.Throttled
	}
	class = classOf(err, class)
	wait, asks := retryafter.Of(r.resp.Header)
	unprocessed := err != nil && class == command.Throttled || code == http.StatusTooManyRequests ||
		code == http.StatusServiceUnavailable && asks
	if unprocessed || code/100 == 4 {
		r.noteRefusal()
	}

	switch {
	case err != nil:
		err = scrub(err)
	case !r.doubtful:
		return nil
	case code == http.StatusConflict && hasKey(&r.sent):
		// The first attempt is still being processed, and a later one gets its result.
		// That is no fault of the host, and no reason to pause a whole quota.
		err, class, asks = &StatusError{Code: code}, command.Throttled, asks && t.options.Quota == nil
	default:
		err, class = &StatusError{Code: code}, command.Ignore
	}
	if r.doubtful {
		err = fmt.Errorf("%w, and the last got %w", ErrOutcomeUnknown, err)
	}
	if _, own := retry.AskedWait(err); asks && !own {
		err = retrypolicy.After(err, wait)
	}
	err = command.Classified(err, class)
	if unprocessed && !r.doubtful && t.mayResend(r.exchange) {
		return command.NotSent(err)
	}
	return err
}

// noteRefusal records that this attempt had no effect, and whether another may have had.
func (r *reply) noteRefusal() {
	if !r.exchange.write {
		return
	}
	if r.trace.replayed() && hasKey(&r.sent) {
		r.exchange.effects.Begin()
	}
	others := r.exchange.effects.Refused()
	r.passesDoubtOn = others && resends(r.resp)
	r.doubtful = others && r.resp.StatusCode/100 == 4
}

// scrub returns a judge's verdict with no secret in its text.
func scrub(verdict error) error {
	if _, ours := verdict.(*StatusError); ours { //nolint:errorlint // a wrapper may add text
		return verdict
	}
	return &scrubbed{verdict}
}
