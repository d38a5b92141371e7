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
)

// Detail implements [adminapi.API].
func (f *Fleet) Detail(ctx context.Context, name string, parts bool) (adminapi.Detail, error) {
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
		histories  []*adminapi.History
		partitions []adminapi.Partition
	)
	for _, a := range good {
		rows, partitions = append(rows, rowsOf(a)...), append(partitions, a.value.WorstPartitions...)
		histories = append(histories, a.value.History)
		for kind, n := range a.value.Totals {
			d.Totals[kind] += n
		}
	}
	d.Command, d.WorstPartitions = mergeCommand(rows, false, parts), mergePartitions(partitions)
	d.History = mergeHistories(histories)
	usual := usualValues(rows)
	for _, r := range rows {
		p := adminapi.ProcessCommand{Process: r.process, Command: *r.Command, OwnSettings: ownSettings(r, usual)}
		p.History = nil
		if !parts {
			p.Parts = nil
		}
		p.Differs = len(p.OwnSettings) > 0 || len(rows) > 1 && r.Health.IsTroubled() && 2*d.Spread.Health[r.Health] <= len(rows)
		d.Processes = append(d.Processes, p)
	}
	return d, nil
}

// rowsOf returns the row of a process, or those of the processes behind a dashboard.
func rowsOf(a answer[adminapi.Detail]) (rows []row) {
	for i, p := range a.value.Processes {
		if p.Process != "" {
			rows = append(rows, row{p.Process, new(state), &a.value.Processes[i].Command})
		}
	}
	if rows == nil {
		return []row{{a.name, new(a.known()), &a.value.Command}}
	}
	return rows
}

// usualValues returns that of each key on which the rows disagree. The built-in value is "".
func usualValues(rows []row) map[string]string {
	values := make(map[string]string)
	for _, key := range differingKeys(rows) {
		var votes []vote
		for _, r := range rows {
			votes = append(votes, vote{r.settings()[key], r.known})
		}
		values[key] = usual(key, votes)
	}
	return values
}

// ownSettings returns the values of r that are not the usual ones.
func ownSettings(r row, usual map[string]string) map[string]string {
	own := make(map[string]string)
	for name, value := range usual {
		if r.settings()[name] == value {
			continue
		}
		own[name] = r.settings()[name]
		if key, err := config.LookupKey(name); err == nil && own[name] == "" {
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
		p.Circuit = worseCircuit(p.Circuit, other.Circuit)
		p.Calls += other.Calls
		p.Failures += other.Failures
		addValues(p.Stats, other.Stats, "")
		byName[p.Name] = p
	}
	merged := slices.AppendSeq([]adminapi.Partition{}, maps.Values(byName))
	slices.SortFunc(merged, comparePartitions)
	return merged[:min(len(merged), adminapi.MaxPartitions)]
}

func comparePartitions(a, b adminapi.Partition) int {
	failing := func(p adminapi.Partition) float64 { return float64(p.Failures) / float64(max(p.Calls, 1)) }
	return cmp.Or(
		cmp.Compare(circuitRank(b.Circuit), circuitRank(a.Circuit)), cmp.Compare(b.Stats[adminapi.StatShedding].Number, a.Stats[adminapi.StatShedding].Number),
		cmp.Compare(failing(b), failing(a)), cmp.Compare(a.Name, b.Name),
	)
}
