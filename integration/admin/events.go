package admin

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/redact"
)

// maxStreams bounds what listeners can cost: each adds to every event that it wants.
const maxStreams = 16

var allKinds, kindNames, stateChanges = func() (all []events.Kind, names []string, changes []events.Kind) {
	for kind := range events.NumKinds {
		all, names = append(all, kind), append(names, kind.String())
		if kind.IsStateChange() {
			changes = append(changes, kind)
		}
	}
	return all, names, changes
}()

func parseKinds(names []string) (kinds []events.Kind, err error) {
	for _, name := range names {
		i := slices.IndexFunc(kindNames, func(known string) bool { return strings.EqualFold(known, name) })
		switch {
		case i >= 0:
			kinds = append(kinds, allKinds[i])
		case strings.EqualFold(name, "all"):
			kinds = append(kinds, allKinds...)
		default:
			return nil, adminapi.Refuse(http.StatusBadRequest, "unknown kind %.64q: did you mean %q?", name, check.Nearest(name, kindNames))
		}
	}
	if len(kinds) == 0 {
		return stateChanges, nil
	}
	return kinds, nil
}

// subject is the command or group that a client asked about. The zero value is everything.
type subject struct {
	reg     *command.Registry
	name    string
	group   string
	isGroup bool
	groups  map[string]string // of the commands met so far
}

func (h *handler) subject(name string) (subject, error) {
	if name == "" || name == everyCommand {
		return subject{}, nil
	}
	member, group, err := h.resolve(name)
	return subject{h.reg, name, group, member != name, make(map[string]string)}, err
}

// concerns reports whether an event of that kind and Command is about s.
func (s subject) concerns(kind events.Kind, name string) bool {
	switch {
	case s.name == "":
		return true
	case catalog.Kinds[kind].Topic.Shared():
		return name == s.group
	case !s.isGroup, name == "", name == everyCommand:
		return name == s.name
	}
	if _, ok := s.groups[name]; !ok {
		s.groups[name], _ = s.reg.GroupOf(name)
	}
	return s.groups[name] == s.group
}

func toWire(e events.Event) adminapi.Event {
	wire := adminapi.Event{
		Kind: e.Kind.String(), Time: e.Time, Command: e.Command, Partition: redact.Clip(e.Partition, maxPartition),
		Attempt: e.Attempt, DurationMS: adminapi.Milliseconds(e.Duration), Reason: e.Reason,
	}
	if e.Err != nil {
		wire.Error = redact.Error(e.Err, maxEventError)
	}
	for _, c := range e.Changes {
		wire.Changes = append(wire.Changes, adminapi.Change(c))
	}
	return wire
}

func (h *handler) stream(w http.ResponseWriter, r *http.Request) error {
	query, err := parseQuery(r)
	if err != nil {
		return err
	}
	kinds, err := parseKinds(query["kind"])
	if err != nil {
		return err
	}
	s, err := h.subject(query.Get("name"))
	if err != nil {
		return err
	}
	return h.streaming(w, r, func() error {
		sub := h.reg.Events().Subscribe(kinds...)
		defer sub.Close()
		if errors.Is(http.NewResponseController(w).Flush(), http.ErrNotSupported) {
			return adminapi.Refuse(http.StatusInternalServerError, "events cannot be streamed: a middleware's ResponseWriter needs an Unwrap method")
		}
		h.relay(w, r, sub, s)
		return nil
	})
}

// streaming lets serve write a stream of events, unless too many are open.
func (s *server) streaming(w http.ResponseWriter, r *http.Request, serve func() error) error {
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
	return serve()
}

func writeLine(w http.ResponseWriter, e adminapi.Event) error {
	// Long enough to reach the next heartbeat: over HTTP/2 a deadline that passes
	// ends the stream even if nothing is being written. It also lifts the
	// server's WriteTimeout. A wrapped writer may have none.
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(adminapi.HeartbeatEvery + patience))
	return json.NewEncoder(w).Encode(e)
}

// relay writes sub's events until the client leaves or stalls, or the handler stops.
func (h *handler) relay(w http.ResponseWriter, r *http.Request, sub *events.Subscription, s subject) {
	control := http.NewResponseController(w)
	var reported uint64
	send := func(e adminapi.Event) error {
		dropped := sub.Dropped()
		e.Dropped, reported = dropped-reported, dropped
		return writeLine(w, e)
	}
	heartbeat := time.NewTicker(adminapi.HeartbeatEvery)
	defer heartbeat.Stop()
	for err := send(adminapi.Event{Kind: adminapi.Heartbeat, Time: time.Now()}); err == nil; {
		if len(sub.C) == 0 {
			if err := control.Flush(); err != nil {
				return
			}
		}
		select {
		case e := <-sub.C:
			if s.concerns(e.Kind, e.Command) {
				err = send(toWire(e))
			}
		case now := <-heartbeat.C:
			if err = send(adminapi.Event{Kind: adminapi.Heartbeat, Time: now}); err == nil {
				err = control.Flush()
			}
		case <-r.Context().Done():
			return
		case <-h.done:
			return
		}
	}
}
