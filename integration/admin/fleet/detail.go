package fleet

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/setting"
)

// Detail returns one command, merged and as each process has it.
func (f *Fleet) Detail(ctx context.Context, name string) (adminapi.Detail, error) {
	details := read(ctx, f, func(p *process) *request[adminapi.Detail] {
		return p.details.start(name, func() (adminapi.Detail, error) {
			d, err := get[adminapi.Detail](p.ctx, p, adminapi.PathCommand, url.Values{"name": {name}, "parts": {"true"}})
			p.adopt(&d.Command)
			return d, err
		})
	})
	good := details.good()
	if len(good) == 0 {
		return adminapi.Detail{}, details.failure()
	}
	d := adminapi.Detail{Time: time.Now(), Totals: make(map[string]uint64), Missed: details.missed()}
	var (
		rows       []row
		partitions []adminapi.Partition
	)
	for _, a := range good {
		rows, partitions = append(rows, row{a.name, &a.value.Command}), append(partitions, a.value.WorstPartitions...)
		for kind, n := range a.value.Totals {
			d.Totals[kind] += n
		}
	}
	d.Command, d.WorstPartitions = mergeCommand(rows), mergePartitions(partitions)
	usual := usualValues(rows)
	for _, r := range rows {
		p := adminapi.ProcessCommand{Process: r.process, Command: *r.Command, OwnSettings: ownSettings(r, usual)}
		p.History, p.Parts = nil, nil
		troubled := r.Health == adminapi.Failing || r.Health == adminapi.Degraded
		p.Differs = len(p.OwnSettings) > 0 || troubled && 2*d.Spread.Health[r.Health] <= len(rows)
		d.Processes = append(d.Processes, p)
	}
	return d, nil
}

// ownSettings returns the values of r that are not the usual ones.
func ownSettings(r row, usual map[string]string) map[string]string {
	if r.Parts == nil {
		return nil
	}
	own := make(map[string]string)
	for name, value := range usual {
		if r.Parts.Settings[name] == value {
			continue
		}
		own[name] = r.Parts.Settings[name]
		if key, err := setting.Lookup(name); err == nil && own[name] == "" {
			own[name] = key.Format(new(config.Default()))
		}
	}
	return own
}

// mergePartitions makes one partition of those with the same name, and keeps the worst.
func mergePartitions(all []adminapi.Partition) []adminapi.Partition {
	byName := make(map[string]adminapi.Partition)
	for _, other := range all {
		p, ok := byName[other.Name]
		if !ok {
			p = adminapi.Partition{Name: other.Name, Stats: make(adminapi.Values)}
		}
		p.Circuit, p.Shedding = worseCircuit(p.Circuit, other.Circuit), max(p.Shedding, other.Shedding)
		p.Calls += other.Calls
		p.Failures += other.Failures
		p.InFlight += other.InFlight
		p.Queued += other.Queued
		p.Limit += other.Limit
		addValues(p.Stats, other.Stats)
		byName[p.Name] = p
	}
	merged := slices.AppendSeq([]adminapi.Partition{}, maps.Values(byName))
	slices.SortFunc(merged, comparePartitions)
	return merged[:min(len(merged), adminapi.MaxPartitions)]
}

func comparePartitions(a, b adminapi.Partition) int {
	failing := func(p adminapi.Partition) float64 { return float64(p.Failures) / float64(max(p.Calls, 1)) }
	return cmp.Or(
		cmp.Compare(circuitRank(b.Circuit), circuitRank(a.Circuit)), cmp.Compare(b.Shedding, a.Shedding),
		cmp.Compare(failing(b), failing(a)), cmp.Compare(a.Name, b.Name),
	)
}
