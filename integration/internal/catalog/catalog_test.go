package catalog

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func TestEachStatisticIsFullyDescribed(t *testing.T) {
	seen := make(map[string]bool)
	for _, st := range Stats {
		key := st.Key()
		assert.Regexp(t, `^[a-z0-9_]+(\.[a-z0-9_]+)*$`, key)
		assert.False(t, seen[key], "%s has two rows", key)
		seen[key] = true
		readers := []bool{st.OfCommand != nil, st.OfGroup != nil, st.OfPartition != nil}
		assert.Len(t, slices.DeleteFunc(readers, func(has bool) bool { return !has }), 1, "%s needs exactly one function that reads it", key)
		assert.Equal(t, st.OfPartition != nil, st.AcrossPartitions != "", "%s: OfPartition and AcrossPartitions go together", key)
		assert.NotEmpty(t, st.AcrossProcesses, key)
		assert.NotEmpty(t, st.Help, key)
		assert.Equal(t, st.Note != "", st.Tone != "", "%s: Note and Tone go together", key)
		if st.Unit == adminapi.Text || st.Unit == adminapi.Share {
			assert.NotContains(t, []adminapi.Merge{st.AcrossPartitions, st.AcrossProcesses}, adminapi.Sum, key)
		}
	}
}

func TestEachKindHasANameATopicAndAPlaceInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/events.md")
	require.NoError(t, err)
	for kind := range events.NumKinds {
		k := Kinds[kind]
		require.NotEmpty(t, kind.String(), "kind %d", kind)
		assert.Equal(t, kind.IsStateChange(), k.Topic != Calls, "%v: state changes, and only they, need a Topic", kind)
		assert.Equal(t, k.Note != "" || kind.IsStateChange(), k.Tone != "", "%v: notes and state changes need a Tone", kind)
		assert.True(t, strings.Contains(string(manual), "`"+kind.String()+"`"), "docs/events.md lacks %v", kind)
	}
}

func TestPartitionsMergeByTheirRuleWhereTheValueApplies(t *testing.T) {
	var s Sample // its unnamed partition has no calls
	for _, calls := range []int{5, 0, 9, 2} {
		s.Partitions = append(s.Partitions, partition{Circuit: circuit.Stats{Calls: calls}})
	}
	calls := func(_ *Sample, p *partition) Reading { return positive(p.Circuit.Calls) }
	for rule, want := range map[adminapi.Merge]int{adminapi.Sum: 16, adminapi.Max: 9, adminapi.Min: 2} {
		st := Stat{OfPartition: calls, AcrossPartitions: rule}
		assert.Equal(t, number(want), st.Read(&s), rule)
		assert.False(t, st.Read(&Sample{}).Applies)
	}
}

func TestTheSentenceOfTheHighestRankStandsForTheGroup(t *testing.T) {
	var s Sample
	s.Partitions = []partition{
		{Name: "probing", Circuit: circuit.Stats{State: circuit.HalfOpen}},
		{Name: "down", Circuit: circuit.Stats{State: circuit.Open}},
		{Name: "well"},
	}
	st := Stat{
		OfPartition:      func(_ *Sample, p *partition) Reading { return sentence(p.Name, p.Circuit.State) },
		AcrossPartitions: adminapi.Max,
	}
	assert.Equal(t, "down", st.Read(&s).Text)
	assert.False(t, st.Read(&Sample{}).Applies)
}

func TestANumberThatJSONCannotHoldIsLeftOut(t *testing.T) {
	assert.False(t, number(math.NaN()).Applies)
	assert.False(t, positive(math.Inf(1)).Applies)
}
