package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/errs"
	"github.com/resilient/resilient/internal/stream"
)

// reply is one attempt: what it sent and what came back, in one allocation.
type reply struct {
	exchange *exchange
	sent     http.Request
	url      url.URL
	ctx      struct{ context.Context } // sent's, filled in when the attempt starts
	endpoint *endpoint                 // where it went, if that is one
	loan     *loan                     // of a body that has no GetBody
	trace    *connTrace
	resp     *http.Response
	body     responseBody
	doubtful bool // resp refuses a write that another attempt may have carried out

	bare          bool // its base is net/http's own, with no wrapper
	passesDoubtOn bool // resp redirects such a write
}

// Streaming tells the command that a call lasts until its response's body ends.
func (*reply) Streaming() {}

// send makes one attempt. It returns once the headers have arrived.
func (t *Transport) send(ctx context.Context, x *exchange) (*reply, error) {
	r, err := x.next()
	if err != nil {
		return nil, command.Classified(&attemptError{scrubbed{err}, err}, command.Ignore)
	}
	s := stream.Of(ctx)
	r.ctx.Context, r.body.stream = s, s
	if x.route.origin != nil {
		err = t.endpoints.direct(r)
		if err != nil {
			return nil, r.unprepared(err)
		}
	}
	sendPriority(ctx, r.sent.Header)
	followUpload(&r.sent, s)

	host := t.silence.Of(r.sent.URL.Host)
	r.follow(x.doubt(host, s.Began()))
	if x.write {
		x.effects.Begin()
	}
	resp, err := r.roundTrip(t.baseFor(r))
	x.running.Add(-1)
	if err != nil {
		if timedOut(s, err) {
			host.TimedOut(s.Now())
		}
		return nil, t.failure(r, r.trace.cause(&r.sent, err))
	}
	host.Answered()
	r.adopt(resp)
	return r, nil
}

// roundTrip returns a response or an error, even if base gives neither.
func (r *reply) roundTrip(base http.RoundTripper) (*http.Response, error) {
	_, r.bare = base.(*http.Transport)
	resp, err := base.RoundTrip(&r.sent)
	if resp == nil && err == nil {
		err = fmt.Errorf("the base transport (%T) returned neither a response nor an error", base)
	}
	return resp, err
}

// doubt notes an attempt that is sent now, and says what it should do about its host's
// connections. One that races another need not wait for a long silence: if the host
// has answered nobody meanwhile, all runs would otherwise share a dead connection.
func (x *exchange) doubt(host *adapter.Peer, now time.Duration) adapter.Doubt {
	if x.running.Add(1) == 1 {
		x.waitsSince.Store(int64(now))
	} else {
		host.Raced(time.Duration(x.waitsSince.Load()), now)
	}
	return host.Sent(now)
}

// timedOut reports whether a run that got err had waited for its answer in vain.
func timedOut(run context.Context, err error) bool {
	timeout, ok := errors.AsType[timeouter](errors.Join(context.Cause(run), err))
	return ok && timeout.Timeout()
}

// follow traces the attempt's connection, if anything depends on that.
func (r *reply) follow(d adapter.Doubt) {
	if d == adapter.NoDoubt && !r.exchange.write && r.loan == nil {
		return
	}
	r.trace = &connTrace{doubt: d, loan: r.loan}
	r.ctx.Context = r.trace.attach(r.ctx.Context)
	if d == adapter.Replace && r.sent.Header.Get("Upgrade") == "" {
		// Other requests on the connection go on undisturbed, but no new one joins them.
		r.sent.Close = true
	}
}

// unprepared returns the error of an attempt that its endpoint's Prepare stopped.
func (r *reply) unprepared(err error) error {
	err = &attemptError{scrubbed{err}, err}
	if r.takeBack() {
		return command.NotSent(err)
	}
	return err
}

// takeBack ends a failed attempt's use of the body, and reports whether another can have it.
func (r *reply) takeBack() bool {
	_ = r.loan.Close()
	return !r.exchange.kept.isSpent()
}

// failure returns the error of an attempt for which the base returned err and no response.
func (t *Transport) failure(r *reply, err error) error {
	unsent := r.neverLeft(err)
	if unsent && r.exchange.write {
		r.exchange.effects.Unsent()
	}
	if r.takeBack() && unsent {
		return command.NotSent(t.judgeError(r, err))
	}
	return t.judgeError(r, err)
}

// neverLeft reports whether no byte of the attempt that got err was sent.
func (r *reply) neverLeft(err error) bool {
	if !failedDial(err) && !metRetiredConn(err) {
		return r.bare && r.trace.unconnected() // a wrapper may send in a way that the trace does not see
	}
	// That may have been a second try. net/http makes one of a write that
	// may have arrived only if that has a key, even an empty one.
	_, key := r.sent.Header["Idempotency-Key"]
	_, otherKey := r.sent.Header["X-Idempotency-Key"]
	return !r.trace.wrote() || r.bare && !key && !otherKey
}

// judgeError says what the base transport's error means.
func (t *Transport) judgeError(r *reply, err error) error {
	if ended := r.ctx.Err(); ended != nil && (errors.Is(err, ended) || errors.Is(err, context.Cause(r.ctx))) {
		return ended // only an echo, which the command replaces with the true reason
	}
	e := &attemptError{scrubbed{err}, err}
	if malformed(&r.sent, err) || r.exchange.kept.isBroken() || errors.Is(err, errBodySpent) {
		return command.Classified(e, command.Ignore)
	}
	verdict := t.options.Judge(&r.sent, nil, err)
	if verdict == nil {
		return command.Classified(e, command.Answer)
	}
	// A bad certificate is permanent, but only for this endpoint.
	if !r.exchange.route.failsOver || !untrusted(err) {
		e.err = errs.After(verdict, err)
	}
	return command.Classified(e, classOf(verdict, command.Failure))
}

// classOf returns the class that a judge gave its verdict, or else otherwise.
func classOf(verdict error, otherwise command.Class) command.Class {
	if mark, ok := errors.AsType[*errs.Classified](verdict); ok {
		return command.Class(mark.Class)
	}
	return otherwise
}
