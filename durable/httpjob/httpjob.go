// Package httpjob turns an HTTP response into the outcome of a job's attempt.
package httpjob

import (
	"fmt"
	"net/http"
	"time"

	"github.com/resilient/resilient/internal/httpx"
	"github.com/resilient/resilient/internal/httpx/httpstatus"
	"github.com/resilient/resilient/internal/witness"
	"github.com/resilient/resilient/retrypolicy"
)

// maxWait is the longest that a server can put a job off with one response.
const maxWait = 24 * time.Hour

// StatusError is a response that is no success. Its text holds nothing that the
// server wrote, since a job's errors are stored.
type StatusError struct {
	// Code is the response's status.
	Code int
}

func (e *StatusError) Error() string { return httpstatus.Text(e.Code) }

// Outcome returns what a job's handler should return for resp. Any error wraps a
// [*StatusError]. The body stays whole, and is the caller's to close.
//
//   - A 2xx is a success, and gives nil.
//   - Throttling that names a wait puts the job off. That is a 429, or what GitHub
//     and AWS send in its place. Like a command's rejection it spends no attempt,
//     unless another call has reached a dependency or the policy has MaxAttempts(1).
//   - Other throttling, 408, 425, most of 5xx, and a 409 for a request with an
//     Idempotency-Key spend the attempt. The next follows by the job's policy, but
//     not before the wait that the response asks for.
//   - All else is permanent. So is an answer that the server replays for the request's
//     key or says not to retry, and a failure of the GET to which a write was redirected.
func Outcome(resp *http.Response) error {
	m := httpx.Of(resp)
	if resp.StatusCode/100 == 2 && m.Kind != httpx.Failure && !m.Unprocessed {
		return nil
	}
	err, wait := &StatusError{resp.StatusCode}, min(m.Wait, maxWait)
	switch {
	case followsWrite(resp):
		return retrypolicy.Permanent(fmt.Errorf("the request may have been carried out, but its redirect led to %w", err))
	case m.Permanent || m.Replayed || m.Kind == httpx.Answer && !isEarly(resp):
		return retrypolicy.Permanent(err)
	case m.Kind == httpx.Throttled && m.Unprocessed && m.Asks:
		return &witness.Throttled{Err: retrypolicy.After(err, wait)}
	case m.Asks:
		return retrypolicy.After(err, wait)
	}
	return err
}

// isEarly reports whether the request came too soon: in TLS's early data, or while
// an earlier one with its key was still running.
func isEarly(resp *http.Response) bool {
	keyed := resp.Request != nil && resp.Request.Header.Get("Idempotency-Key") != ""
	return resp.StatusCode == http.StatusTooEarly || resp.StatusCode == http.StatusConflict && keyed
}

// followsWrite reports whether a redirect has turned a write into the GET that resp answers.
func followsWrite(resp *http.Response) bool {
	for req := resp.Request; req != nil && req.Response != nil; req = req.Response.Request {
		if earlier := req.Response.Request; earlier != nil && earlier.Method != req.Method {
			return true
		}
	}
	return false
}
