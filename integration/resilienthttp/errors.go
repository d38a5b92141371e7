package resilienthttp

import (
	"errors"
	"net/http"

	"github.com/resilient/resilient"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/httpx/httpstatus"
	"github.com/resilient/resilient/internal/redact"
)

// ErrOutcomeUnknown matches the error of a write that may have succeeded, though
// its last attempt was refused. An earlier attempt got no clear answer, and may be
// the very reason for the refusal. The error holds the [*StatusError]. It is the
// same value as [resilient.ErrOutcomeUnknown].
var ErrOutcomeUnknown = resilient.ErrOutcomeUnknown

// StatusError is a response that is a failure, as events and a fallback's cause
// show it. The caller gets the response itself.
type StatusError struct{ Code int }

func (e *StatusError) Error() string { return "HTTP " + httpstatus.Text(e.Code) }

// attemptError is an attempt that got no response.
type attemptError struct {
	scrubbed       // as it was judged
	cause    error // as the base transport returned it
}

// scrubbed is an error of the user's code or of the base transport, which may
// quote a URL. Its text leaves out secrets, since events and logs carry it.
type scrubbed struct{ err error }

func (e *scrubbed) Error() string { return redact.Error(e.err, redact.LogLimit) }
func (e *scrubbed) Unwrap() error { return e.err }

// callFailure returns the error of a call as its caller gets it.
func callFailure(req *http.Request, err error) error { return withEarlierSends(req, plain(err)) }

// withEarlierSends keeps err from saying that nothing ran if req follows a redirect or
// may be an SDK's retry. The caller's request has then been sent, whatever became of this one.
func withEarlierSends(req *http.Request, err error) error {
	if req.Response != nil || mayBeSDKsRetry(req.Header) {
		return errs.MarkNotRun(err, false)
	}
	return err
}

// plain returns a call's error as users of net/http expect it: the base
// transport's own if no layer stepped in, and with a Timeout method, since
// url.Error and os.IsTimeout do not look beneath the surface.
func plain(err error) error {
	if e, ok := err.(*attemptError); ok { //nolint:errorlint // wrapped, a layer has stepped in
		return e.cause
	}
	if _, ok := err.(timeouter); ok { //nolint:errorlint // the surface is meant
		return err
	}
	if t, ok := errors.AsType[timeouter](err); ok && t.Timeout() {
		return &timeoutError{err}
	}
	return err
}

type timeouter interface {
	error
	Timeout() bool
}

type timeoutError struct{ error }

func (e *timeoutError) Unwrap() error { return e.error }
func (e *timeoutError) Timeout() bool { return true }
