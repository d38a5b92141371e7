package adminapi

import (
	"cmp"
	"slices"
)

// Summary adds up all commands.
type Summary struct {
	Commands  int            `json:"commands"`
	Health    map[Health]int `json:"health"` // commands in each state
	Rate      float64        `json:"rate"`
	ErrorRate float64        `json:"error_rate"`
	// Worst names the first MaxWorst commands that are failing or degraded.
	Worst   []string `json:"worst,omitempty"`
	History *History `json:"history,omitempty"`
}

// MaxWorst bounds [Summary.Worst].
const MaxWorst = 3

// Tally adds commands up into a [Summary].
type Tally struct {
	health        [len(WorstFirst)]int
	calls, errors float64 // a second
	troubled      []Ranked
}

// Ranked is a command with its [Command.Rank].
type Ranked struct {
	Name string
	Rank int
}

// SortNames returns the commands' names, worst first.
func SortNames(all []Ranked) []string {
	slices.SortFunc(all, func(a, b Ranked) int { return cmp.Or(cmp.Compare(a.Rank, b.Rank), cmp.Compare(a.Name, b.Name)) })
	names := make([]string, len(all))
	for i := range all {
		names[i] = all[i].Name
	}
	return names
}

// Add counts a command, of whose recent calls the given share had an error.
func (t *Tally) Add(c *Command, errorRate float64) {
	t.health[slices.Index(WorstFirst[:], c.Health)]++
	t.calls, t.errors = t.calls+c.Rate, t.errors+c.Rate*errorRate
	if c.Health.IsTroubled() {
		t.troubled = append(t.troubled, Ranked{c.Name, c.Rank()})
	}
}

// Summary returns the sum, without a history.
func (t *Tally) Summary() Summary {
	s := Summary{Health: make(map[Health]int), Rate: Round(t.calls, 100), Worst: SortNames(t.troubled)[:min(len(t.troubled), MaxWorst)]}
	for i, health := range WorstFirst {
		s.Health[health], s.Commands = t.health[i], s.Commands+t.health[i]
	}
	if t.calls > 0 {
		s.ErrorRate = Round(t.errors/t.calls, 1e4)
	}
	return s
}
