package command_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/chaos"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/collapser"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/ratelimit"
	"github.com/resilient/resilient/timeout"
)

func errOf[T any](_ T, err error) error { return err }

func TestLayerMadeAloneRefusesSettingsThatWouldDoNothing(t *testing.T) {
	breaker := circuit.DefaultSettings()
	breaker.Enabled, breaker.MinCalls = false, 1
	fetch := func(context.Context, []int) (map[int]collapser.Result[int], error) { return nil, nil }
	for key, err := range map[string]error{
		"bulkhead.enabled":  errOf(bulkhead.New(bulkhead.Settings{Limit: 1})),
		"chaos.enabled":     errOf(chaos.New(chaos.Settings{ErrorRate: 1})),
		"circuit.enabled":   errOf(circuit.New(breaker, circuit.Options{})),
		"collapser.enabled": errOf(collapser.New[int](collapser.DefaultSettings())),
		"collapser.batch":   errOf(collapser.NewBatcher(collapser.Settings{BatchSize: 10, BatchWindow: ms}, fetch)),
		"hedge.enabled":     errOf(hedge.New(hedge.DefaultSettings())),
		"ratelimit.enabled": errOf(ratelimit.New(ratelimit.Settings{Rate: 1, Burst: 1})),
		"timeout.enabled":   errOf(timeout.New[int](timeout.Settings{Limit: time.Second}, nil)),
	} {
		assert.ErrorContains(t, err, key+": false is not allowed")
	}
}
