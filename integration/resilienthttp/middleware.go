package resilienthttp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/internal/adapter"
	"github.com/resilient/resilient/internal/attempt"
	"github.com/resilient/resilient/internal/clock"
	"github.com/resilient/resilient/internal/httpx"
	"github.com/resilient/resilient/internal/httpx/retryafter"
	"github.com/resilient/resilient/timeout"
)

// ServerOptions describe a [Middleware]. Only Name is required.
type ServerOptions struct {
	// Name is the command's name in settings, statistics and events. Upgrades and
	// event streams have permits of their own, under Name + ".streams".
	Name string
	// Settings changes the defaults, as Spec.Settings does. The timeout and the
	// circuit start off, which leaves the bulkhead.
	Settings func(*config.Settings)
	// NameFunc names the command for a request; "" stands for Name, as does a name
	// that the registry refuses or that comes after the first 1,000. Return one of a
	// few fixed names. One that the registry already has keeps its settings, and a
	// new one gets Settings.
	NameFunc func(*http.Request) string
	// Priority says who is shed first. By default it is that of the request's context.
	// Set it to [PriorityOf] to trust the priority that clients send.
	Priority func(*http.Request) bulkhead.Priority
	// Reject writes the response to a request that is shed. Retry-After is already
	// set. By default it is a plain 503.
	Reject func(w http.ResponseWriter, r *http.Request, cause error)
}

// Middleware sheds the load that a server cannot carry. It is safe for concurrent use.
type Middleware struct {
	options ServerOptions
	gate    *adapter.Gate
	visits  sync.Pool
}

// NewMiddleware adds the command that o names to reg.
func NewMiddleware(reg *command.Registry, o ServerOptions) (*Middleware, error) {
	gate, err := adapter.NewGate(reg, o.Name, o.Settings, nil)
	if err != nil {
		return nil, fmt.Errorf("resilienthttp: %w", err)
	}
	if o.Reject == nil {
		o.Reject = func(w http.ResponseWriter, _ *http.Request, _ error) { refuse(w, http.StatusServiceUnavailable) }
	}
	return &Middleware{options: o, gate: gate}, nil
}

// Wrap returns next behind the middleware. Whatever the settings, next runs at
// most once for a request, on the request's goroutine, and its panics pass
// through untouched. Each 5xx but 501 counts as a failure.
func (m *Middleware) Wrap(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { m.serve(next, w, r) })
}

func (m *Middleware) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	ctx, name := r.Context(), ""
	if m.options.Priority != nil {
		ctx = bulkhead.WithPriority(ctx, m.options.Priority(r))
	}
	if m.options.NameFunc != nil {
		name = m.options.NameFunc(r)
	}
	v, _ := m.visits.Get().(*visit)
	if v == nil {
		v = new(visit)
		v.run = v.handle
	}
	v.next, v.req, v.writer = next, r, &statusWriter{ResponseWriter: w}
	switch err := m.gate.Serve(ctx, name, isStream(r), v.run); {
	case !v.handled:
		wait, _ := adapter.RetryAfter(err)
		w.Header().Set("Retry-After", retryafter.Format(wait))
		m.options.Reject(w, r, err)
	case v.aborted:
		panic(http.ErrAbortHandler)
	case v.writer.status == 0 && errors.Is(err, timeout.ErrExceeded):
		refuse(w, http.StatusGatewayTimeout) // net/http would send an empty 200
	}
	*v = visit{run: v.run}
	m.visits.Put(v)
}

// visit is one request's way through the handler.
type visit struct {
	run     func(context.Context) error // handle, bound once
	next    http.Handler
	req     *http.Request
	writer  *statusWriter // never reused, since a handler may wrongly keep it
	handled bool
	aborted bool // with http.ErrAbortHandler, after its context had ended
}

func (v *visit) handle(ctx context.Context) (err error) {
	v.handled = true
	if limit, ok := ctx.(*attempt.Context); ok && limit.Due() != clock.Never {
		movable, cancel := limit.Movable()
		defer cancel()
		ctx, v.writer.limit = movable, limit
	}
	inner := v.req
	if reflect.TypeOf(ctx).Kind() != reflect.Pointer || ctx != inner.Context() { // to compare other kinds may panic
		inner = v.req.WithContext(ctx)
		defer v.passBack(inner)
	}
	// A proxy aborts whenever its client leaves, which is no crash.
	defer func() {
		if ctx.Err() == nil {
			return
		}
		if p := recover(); p == http.ErrAbortHandler { //nolint:errorlint // as net/http compares it
			v.aborted, err = true, ctx.Err()
		} else if p != nil {
			panic(p) // the handler's frames are still on the stack
		}
	}()
	v.next.ServeHTTP(v.writer.exposed(), inner)
	switch status := v.writer.status; {
	case status == 0:
		return ctx.Err()
	case status >= http.StatusInternalServerError && httpx.IsFailure(status):
		return &StatusError{Code: status}
	case v.writer.streams && ctx.Err() != nil:
		return attempt.ErrStreamed
	}
	return nil
}

// passBack tells the outer request what the handler has set on its copy. The server
// removes uploaded files, and outer middleware reads the route, through that one.
func (v *visit) passBack(inner *http.Request) {
	if inner.MultipartForm != v.req.MultipartForm || inner.Pattern != v.req.Pattern {
		v.req.MultipartForm, v.req.Pattern = inner.MultipartForm, inner.Pattern
	}
}

// isStream reports whether r can only be a long-lived request. One that would take an
// ordinary answer too is ordinary, until its handler shows otherwise.
func isStream(r *http.Request) bool {
	_, only := acceptsStream(r)
	return only || takesOver(r)
}

func refuse(w http.ResponseWriter, code int) { http.Error(w, http.StatusText(code), code) }
