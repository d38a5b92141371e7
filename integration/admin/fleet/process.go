package fleet

import (
	"context"
	"net/http"
	"sync"
	"time"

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

	mu sync.Mutex
	state
}

type state struct {
	instance              string // empty for the first release
	lastAnswer, restarted time.Time
	failing               bool             // the status could not be read, and nothing has been since
	reported              bool             // as unreachable, in the feed
	status                *adminapi.Status // the latest of this instance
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

func (s state) isOld() bool { return !s.lastAnswer.IsZero() && s.instance == "" }

// heard records a good answer from an instance.
func (p *process) heard(instance string) {
	p.mu.Lock()
	restarted := !p.lastAnswer.IsZero() && instance != p.instance
	p.instance, p.lastAnswer, p.failing = instance, time.Now(), false
	p.mu.Unlock()
	if restarted {
		p.noteRestart()
	}
}

func (p *process) noteRestart() {
	p.mu.Lock()
	p.restarted, p.status = time.Now(), nil
	p.mu.Unlock()
	p.fleet.note(adminapi.ProcessRestarted, p, "")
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
}
