package fleet

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// process is one admin handler, and what is known of it.
type process struct {
	target
	fleet  *Fleet
	client *http.Client
	ctx    context.Context // ends when it leaves the fleet
	close  context.CancelFunc
	joined time.Time // zero if it was there from the start

	statuses cache[adminapi.Status]
	details  cache[adminapi.Detail]
	settings cache[adminapi.Settings]
	feeds    cache[adminapi.Feed]
	jobs     cache[adminapi.Jobs]
	changes  cache[adminapi.Changes]

	mu sync.Mutex
	state
}

type state struct {
	instance              string
	lastAnswer, restarted time.Time
	lost                  []config.Assignment // the overrides that restarts have dropped, and that are not back
	failing               bool                // the status could not be read, and nothing has been since
	reported              bool                // as unreachable, in the feed
	status                *adminapi.Status    // the latest of this instance
	jobStore              string              // the ids of its stores, as last heard
}

// overrides returns those of the latest status, unless that is of a dashboard.
func (s *state) overrides() []config.Assignment {
	if s.status == nil || len(s.status.Fleet.Processes) != 1 || s.status.Fleet.Processes[0].Name != "" {
		return nil
	}
	return s.status.Fleet.Processes[0].Overrides
}

// restart adds the overrides to those that other recent restarts have dropped.
func (s *state) restart() {
	if time.Since(s.restarted) >= noteworthy {
		s.lost = nil
	}
	lost := slices.Concat(s.lost, s.overrides())
	s.restarted, s.lost, s.status = time.Now(), lost[:min(len(lost), 2*adminapi.MaxOverrides)], nil
}

// keep takes in a new status.
func (s *state) keep(status *adminapi.Status) {
	s.status = status
	s.lost = slices.DeleteFunc(slices.Clone(s.lost), func(lost config.Assignment) bool {
		return slices.ContainsFunc(s.overrides(), func(o config.Assignment) bool { return o.Scope == lost.Scope && o.Key == lost.Key })
	})
}

// started is zero if that is not known.
func (s *state) started() time.Time {
	if s.status == nil {
		return s.restarted
	}
	return s.status.Started
}

func newProcess(f *Fleet, t target) *process {
	p := &process{target: t, fleet: f}
	p.client = &http.Client{
		Transport: t.transport(&f.config),
		// A redirect would take the token along, and turn a change into a read.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	p.ctx, p.close = context.WithCancel(f.ctx)
	context.AfterFunc(p.ctx, p.client.CloseIdleConnections)
	return p
}

func (p *process) known() state {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.state
}

func (p *process) update(change func(*state)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.state)
}

// heard records a good answer from an instance.
func (p *process) heard(instance string) {
	var restarted bool
	p.update(func(s *state) {
		if restarted = s.instance != "" && instance != s.instance; restarted {
			s.restart()
		}
		s.instance, s.lastAnswer, s.failing = instance, time.Now(), false
	})
	if restarted {
		p.fleet.note(adminapi.ProcessRestarted, p, "")
	}
}

// noteStatus records whether the status could be read, and tells the feed of a change.
func (p *process) noteStatus(err error) {
	p.mu.Lock()
	was := p.reported
	p.failing, p.reported = err != nil, err != nil
	p.mu.Unlock()
	switch {
	case err != nil && !was:
		p.fleet.note(adminapi.ProcessUnreachable, p, errorText(err))
	case err == nil && was:
		p.fleet.note(adminapi.ProcessReachable, p, "")
	}
}

// forget drops the answers that a change may have made untrue.
func (p *process) forget() {
	p.settings.clear()
	p.jobs.clear()
	p.changes.clear()
}
