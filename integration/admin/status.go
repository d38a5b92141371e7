package admin

import (
	"context"
	"slices"
	"time"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

// Status implements [adminapi.API]. It ranks every command, and describes only those that were asked for.
func (p *process) Status(_ context.Context, q adminapi.StatusQuery) (adminapi.Status, error) {
	var (
		now, names = time.Now(), p.reg.Names()
		matched    = make([]adminapi.Ranked, 0, len(names))
		tally      adminapi.Tally
		v          = vitals{reader: p.reg.StatsReader()}
		groups     = make(groupValues)
		described  = make(map[string]*adminapi.Command)
		// If all are wanted, none need be examined again once the order is known.
		wantsAll = len(q.Only) == 0 && q.Limit >= len(names)
	)
	describe := func() *adminapi.Command {
		c := p.describe(&v, groups, q.Parts)
		if q.History {
			c.History = p.history.series(v.track, q.Since, false)
		}
		return &c
	}
	for _, name := range names {
		p.history.examine(&v, name, now)
		verdict := v.verdict()
		tally.Add(&verdict, v.lately.ErrorRate())
		if !q.Matches(name, v.Group) {
			continue
		}
		matched = append(matched, adminapi.Ranked{Name: name, Rank: verdict.Rank()})
		if wantsAll {
			described[name] = describe()
		}
	}
	ranked := adminapi.SortNames(matched)
	chosen := q.Choose(ranked)
	status := adminapi.Status{
		Time: now, Started: p.history.began, AllowsChaos: p.reg.AllowsChaos(), HasJobs: p.Queue != nil,
		Summary: tally.Summary(), Matched: len(matched), Commands: make([]adminapi.Command, len(chosen)),
	}
	status.Fleet.Processes = []adminapi.Process{{
		Instance: p.instance, Started: p.history.began, LastAnswer: now, Overrides: p.gravestOverrides(), Summary: new(status.Summary),
	}}
	for i, name := range chosen {
		if !wantsAll {
			p.history.examine(&v, name, now)
			described[name] = describe()
		}
		status.Commands[i] = *described[name]
	}
	if q.History {
		status.Summary.History = p.history.series(&p.history.total, q.Since, false)
	}
	if q.Names {
		status.Names = ranked
	}
	if q.Catalog {
		status.Catalog = catalog.Describe()
	}
	return status, nil
}

// gravestOverrides returns those whose loss in a restart would matter most.
func (p *process) gravestOverrides() []config.Assignment {
	var forced, others []config.Assignment
	for _, o := range p.reg.Overrides() {
		if o.Value == string(circuit.ForceOpen) {
			forced = append(forced, o)
		} else {
			others = append(others, o)
		}
	}
	all := slices.Concat(forced, others)
	return all[:min(len(all), adminapi.MaxOverrides)]
}

// Detail implements [adminapi.API].
func (p *process) Detail(_ context.Context, name string, parts bool) (adminapi.Detail, error) {
	if _, err := p.reg.Settings(name); err != nil {
		return adminapi.Detail{}, refusal(err)
	}
	now, v := time.Now(), vitals{reader: p.reg.StatsReader()}
	p.history.examine(&v, name, now)
	d := adminapi.Detail{Command: p.describe(&v, make(groupValues), parts), Time: now, Totals: make(map[string]uint64)}
	d.Processes = []adminapi.ProcessCommand{{Command: d.Command}}
	d.WorstPartitions, d.History = v.worstPartitions(), p.history.series(v.track, time.Time{}, true)
	for kind := range events.NumKinds {
		if n := v.Count(kind); n > 0 {
			d.Totals[kind.String()] = n
		}
	}
	return d, nil
}
