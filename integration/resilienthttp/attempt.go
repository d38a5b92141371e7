package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/httpx/retryafter"
	"github.com/resilient/resilient/internal/layers/retry"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

// reply is one attempt: what it sent and what came back, in one allocation.
type reply struct {
	sent http.Request
	url  url.URL
	ctx  struct{ context.Context } // sent's, filled in when the attempt starts
	loan *loan                     // of a one-shot body
	resp *http.Response
	body responseBody
}

// send makes one attempt. It returns once the headers have arrived.
func (t *Transport) send(ctx context.Context, x *exchange) (*reply, error) {
	r, err := x.next()
	if err != nil {
		return nil, &attemptError{scrubbed{err}, err, command.Ignore}
	}
	r.ctx.Context, r.body.cancel = timeout.Keep(ctx)
	resp, err := t.options.Base.RoundTrip(&r.sent) //nolint:bodyclose // the caller or discard closes it
	return t.receive(r, resp, err)
}

func (t *Transport) receive(r *reply, resp *http.Response, err error) (*reply, error) {
	if resp == nil && err == nil {
		err = fmt.Errorf("the base transport (%T) returned neither a response nor an error", t.options.Base)
	}
	if neverLeft(err) && (r.loan == nil || r.loan.settle(returned)) {
		return nil, &errs.Unsent{Err: t.failure(r, err)}
	}
	if r.loan != nil {
		r.loan.keep()
	}
	if err != nil {
		return nil, t.failure(r, err)
	}
	r.adopt(resp)
	return r, nil
}

// failure says what the base transport's error means.
func (t *Transport) failure(r *reply, err error) error {
	if ended := r.ctx.Err(); ended != nil && (errors.Is(err, ended) || errors.Is(err, context.Cause(r.ctx))) {
		return ended // only an echo, which the command replaces with the true reason
	}
	e := &attemptError{scrubbed{err}, err, command.Failure}
	if malformed(&r.sent, err) || r.loan != nil && r.loan.broken.Load() {
		e.class = command.Ignore
	} else if verdict := t.options.Judge(&r.sent, nil, err); verdict == nil {
		e.class = command.Answer
	} else {
		e.err = errs.After(verdict, err)
	}
	return e
}

// check refuses a response that is a failure, with the wait that it asks for.
func (t *Transport) check(r *reply) error {
	err := t.options.Judge(&r.sent, r.resp, nil)
	if err == nil {
		return nil
	}
	if _, ours := err.(*StatusError); !ours { //nolint:errorlint // a wrapper may add text
		err = &scrubbed{err}
	}
	if _, asked := retry.AskedWait(err); asked {
		return err
	}
	if wait, ok := retryafter.Of(r.resp.Header); ok {
		return retrypolicy.After(err, wait)
	}
	return err
}

func classify(err error) command.Class {
	if e, ok := errors.AsType[*attemptError](err); ok {
		return e.class
	}
	return command.Failure
}
