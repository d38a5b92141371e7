package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// maxStreams bounds what listeners can cost: each adds to every event that it wants.
const maxStreams = 16

// stream writes events until the client leaves or stalls, or the handler stops.
func (s *server) stream(w http.ResponseWriter, r *http.Request) error {
	p, err := parseQuery(r)
	if err != nil {
		return err
	}
	select {
	case s.streams <- struct{}{}:
		defer func() { <-s.streams }()
	default:
		return adminapi.Refuse(http.StatusServiceUnavailable, "%d event streams are open, which is the most: close one", maxStreams)
	}
	w.Header().Set("Content-Type", "application/x-ndjson")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds lines back
	if r.Method == http.MethodHead {
		return nil
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()

	control, began := http.NewResponseController(w), false
	err = s.api.Follow(ctx, p.Get("name"), p.Values["kind"], func(e adminapi.Event) error {
		// Long enough to reach the next heartbeat: over HTTP/2 a deadline that passes
		// ends the stream even if nothing is being written. It also lifts the
		// server's WriteTimeout. A wrapped writer may have none.
		_ = control.SetWriteDeadline(time.Now().Add(adminapi.HeartbeatEvery + patience))
		if !began && errors.Is(control.Flush(), http.ErrNotSupported) {
			return adminapi.Refuse(http.StatusInternalServerError, "events cannot be streamed: a middleware's ResponseWriter needs an Unwrap method")
		}
		began = true
		return errors.Join(json.NewEncoder(w).Encode(e), control.Flush())
	})
	if began {
		return nil
	}
	return err
}
