package jobs

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/internal/clock"
)

// repeatProgress shows the attempts of one job: from events while this process
// has it, and from the store while another does.
type repeatProgress struct {
	log      *jobLog
	id       string
	plan     repeat.Plan
	messages bool // this process has a notifier

	mu        sync.Mutex
	ours      bool      // events tell of it
	announced bool      // that another process has it
	seen      time.Time // the end of the last attempt in its history that was looked at
	printed   jobLine   // the last attempt
	now       durable.Job
}

// watch shows what happens after before, which may be no job, until stop is
// given the last that was seen of it.
func (p *repeatProgress) watch(ctx context.Context, q *durable.Queue, before durable.Job) (stop func(durable.Job)) {
	if n := len(before.History); n > 0 {
		p.seen = before.History[n-1].Ended
	}
	unsubscribe := q.Subscribe(p.event)
	ctx, cancel := context.WithCancel(ctx)
	var loops sync.WaitGroup
	loops.Go(func() {
		for clock.Sleep(ctx, 500*time.Millisecond) == nil {
			if p.following() {
				if job, err := q.Get(ctx, p.id); err == nil { // Do reports a failing store
					p.follow(job)
				}
			}
		}
	})
	loops.Go(func() {
		for p.log.terminal != nil && clock.Sleep(ctx, 100*time.Millisecond) == nil {
			p.log.show(p.status())
		}
	})
	return func(last durable.Job) {
		cancel()
		loops.Wait()
		unsubscribe()
		if last.State.Finished() {
			p.follow(last)
		}
		p.log.show("")
	}
}

func (p *repeatProgress) following() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.ours
}

func (p *repeatProgress) event(e durable.Event) {
	p.log.warn(e)
	if e.ID != p.id {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	line := p.describe(eventLine(e))
	p.ours, p.seen = true, e.Time
	p.now = durable.Job{State: durable.Waiting, Step: e.Step, Attempt: e.Attempt, Due: e.Due}
	switch e.Kind {
	case durable.Enqueued:
		p.log.print(line, "job "+p.id+" started")
	case durable.Resumed:
		p.log.print(line, fmt.Sprintf("job %s resumed at attempt %d/%d of %s", p.id, e.Attempt+1, line.MaxAttempts, p.subject(e.Step)))
	case durable.AttemptStarted:
		p.now.State, p.now.Started = durable.Running, e.Time
	case durable.AttemptSucceeded, durable.AttemptFailed:
		if e.Step != durable.GiveUpStep || p.messages {
			p.attempt(line)
		}
	case durable.Snoozed:
		p.now.Attempt-- // the same attempt comes again
	case durable.HandedBack, durable.Fenced:
		p.ours, p.announced, p.now = false, false, durable.Job{}
	}
}

// follow prints what another process has done to the job.
func (p *repeatProgress) follow(job durable.Job) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.ours {
		return
	}
	p.now = job
	if job.Owner != "" && !p.announced {
		p.announced = true
		p.log.print(jobLine{Event: "following", ID: p.id}, "job "+p.id+" is held by another process: following it, and taking over if that has died")
	}
	for _, a := range job.History {
		// Whether a last step that succeeded sent anything is known only to its process.
		if !a.Ended.After(p.seen) || a.Step == durable.GiveUpStep && a.Error == "" {
			continue
		}
		p.seen = a.Ended
		line := jobLine{Time: a.Ended, Event: string(durable.AttemptSucceeded), ID: p.id, Step: a.Step, Attempt: a.Number, Seconds: a.Ended.Sub(a.Started).Seconds()}
		if a.Error != "" {
			line.Event, line.Error = string(durable.AttemptFailed), a.Error
		}
		if a.Wait > 0 {
			line.Due = a.Ended.Add(a.Wait)
		}
		p.attempt(p.describe(line))
	}
}

// attempt prints line once: at a takeover, both an event and the store may bring it.
func (p *repeatProgress) attempt(line jobLine) {
	if line.Step != p.printed.Step || line.Attempt != p.printed.Attempt {
		p.printed = line
		p.log.print(line, p.subject(line.Step)+" "+line.outcome())
	}
}

func (p *repeatProgress) describe(line jobLine) jobLine {
	line.MaxAttempts = p.limit(line.Step)
	if line.Step != durable.GiveUpStep {
		line.Request = p.subject(line.Step)
	}
	return line
}

func (p *repeatProgress) subject(step string) string {
	if step == durable.GiveUpStep {
		return "message"
	}
	return p.plan.Call(step).String()
}

func (p *repeatProgress) limit(step string) int {
	if step == durable.GiveUpStep {
		return repeat.MessageAttempts
	}
	return p.plan.MaxAttempts
}

// status is the line below the attempts on a terminal.
func (p *repeatProgress) status() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	job, where := p.now, ""
	if !p.ours {
		where = ", in another process"
	}
	switch {
	case job.State == durable.Running:
		return fmt.Sprintf("attempt %d/%d running for %v%s", job.Attempt, p.limit(job.Step), time.Since(job.Started).Truncate(time.Second), where)
	case job.State == durable.Waiting && !job.Due.IsZero():
		return fmt.Sprintf("attempt %d/%d in %s%s", job.Attempt+1, p.limit(job.Step), jobCountdown(time.Until(job.Due)), where)
	}
	return ""
}
