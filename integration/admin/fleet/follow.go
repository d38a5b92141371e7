package fleet

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/clock"
)

const (
	streamSilence = adminapi.HeartbeatEvery + requestTimeout
	streamPause   = time.Second // before connecting again
)

// line is an event of a process's stream, or the error that ended a connection.
type line = answer[adminapi.Event]

// Follow implements [adminapi.API], with the events of every process.
// It also emits ProcessReachable and ProcessUnreachable as streams
// open and break, and connects again. It gives up if no stream opens at the first
// try, or if every process refuses the credentials.
func (f *Fleet) Follow(ctx context.Context, name string, kinds []string, emit func(adminapi.Event) error) error {
	query := url.Values{"name": {name}, "kind": kinds}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := follower{fleet: f, query: query, lines: make(chan line), streams: make(map[*process]*stream)}
	ticker := time.NewTicker(streamPause)
	defer ticker.Stop()
	events := s.update(ctx)
	for {
		if err := s.hopeless(); err != nil {
			return err
		}
		if s.opened {
			for _, e := range events {
				if err := emit(e); err != nil {
					return err
				}
			}
			events = nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
			events = append(events, s.update(ctx)...)
		case l := <-s.lines:
			events = append(s.take(l), events...)
		}
	}
}

type follower struct {
	fleet      *Fleet
	query      url.Values
	lines      chan line
	streams    map[*process]*stream
	unresolved []adminapi.Miss
	opened     bool // some stream has been
}

// stream is neither open nor failed until its first connection has been tried.
type stream struct {
	open bool
	err  error
	// twin means that the same process is already followed at another address.
	twin bool
}

// update follows the processes that have joined, and forgets those that have left.
func (s *follower) update(ctx context.Context) (events []adminapi.Event) {
	processes, unresolved := s.fleet.members()
	for _, miss := range unresolved {
		if !slices.ContainsFunc(s.unresolved, func(m adminapi.Miss) bool { return m.Process == miss.Process }) {
			events = append(events, adminapi.Event{Kind: adminapi.ProcessUnreachable, Time: time.Now(), Processes: []string{miss.Process}, Error: miss.Error})
		}
	}
	s.unresolved = unresolved
	for p := range s.streams {
		if !slices.Contains(processes, p) {
			delete(s.streams, p)
			events = append(events, processEvent(adminapi.ProcessLeft, p, ""))
		}
	}
	for _, p := range processes {
		if s.streams[p] == nil {
			s.streams[p] = new(stream)
			go p.follow(ctx, s.query, s.lines)
		}
	}
	return events
}

// take returns the events that a line gives rise to.
func (s *follower) take(l line) []adminapi.Event {
	st := s.streams[l.process]
	if st == nil {
		return nil
	}
	was := *st
	st.open, st.err = l.err == nil, l.err
	if st.open && !was.open {
		s.opened, st.twin = true, s.hasTwin(l.process)
	}
	switch {
	case st.twin, l.err != nil && was.err != nil:
		return nil
	case l.err != nil:
		return []adminapi.Event{processEvent(adminapi.ProcessUnreachable, l.process, errorText(l.err))}
	case !was.open:
		return []adminapi.Event{l.value, processEvent(adminapi.ProcessReachable, l.process, "")}
	}
	return []adminapi.Event{l.value}
}

func (s *follower) hasTwin(p *process) bool {
	instance := p.known().instance
	for other, st := range s.streams {
		if other != p && st.open && !st.twin && other.known().instance == instance {
			return true
		}
	}
	return false
}

// hopeless returns an error once further tries are of no use. A process that has
// just restarted may not know the name yet, so a later 404 is not final.
func (s *follower) hopeless() error {
	failures := answers[adminapi.Event]{unresolved: s.unresolved}
	for p, st := range s.streams {
		denied := slices.Contains([]int{http.StatusUnauthorized, http.StatusForbidden, http.StatusFailedDependency}, adminapi.StatusOf(st.err))
		if st.err == nil || s.opened && !denied {
			return nil
		}
		failures.all = append(failures.all, line{process: p, err: st.err})
	}
	if s.opened && len(s.streams) == 0 {
		return nil
	}
	slices.SortFunc(failures.all, func(a, b line) int { return cmp.Compare(a.name, b.name) })
	return failures.failure()
}

// follow sends the lines of p's stream until ctx ends or p leaves the fleet.
func (p *process) follow(ctx context.Context, query url.Values, lines chan<- line) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	send := func(e adminapi.Event, err error) {
		if ctx.Err() != nil {
			return
		}
		select {
		case lines <- line{process: p, value: e, err: err}:
		case <-ctx.Done():
		}
	}
	for ; ctx.Err() == nil; _ = clock.Sleep(ctx, streamPause) {
		send(adminapi.Event{}, p.readEvents(ctx, query, send))
	}
}

// readEvents sends the events of one connection, and returns why that ended.
func (p *process) readEvents(ctx context.Context, query url.Values, send func(adminapi.Event, error)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(requestTimeout, func() { cancel(errors.New("the program has gone silent")) })
	defer silence.Stop()
	resp, err := p.open(ctx, adminapi.PathEvents, query, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	lines := bufio.NewScanner(resp.Body)
	for lines.Buffer(nil, 1<<20); lines.Scan(); silence.Reset(streamSilence) {
		silence.Stop() // a pager may hold up the printing
		var e adminapi.Event
		if weigh(lines.Bytes()) != nil || json.Unmarshal(lines.Bytes(), &e) != nil || e.Kind == "" {
			return errNotAdmin
		}
		p.heard(resp.Header.Get(adminapi.InstanceHeader))
		if len(e.Processes) == 0 {
			e.Processes = []string{p.name}
		}
		send(e, nil)
	}
	return cmp.Or(context.Cause(ctx), lines.Err(), errors.New("the stream has ended"))
}
