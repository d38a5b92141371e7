package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
)

func TestPaymentsFailAndRecover(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began = time.Now()
		ctx, stop := context.WithCancel(t.Context())
		reg := command.NewRegistry(command.AllowChaos())
		simulate(ctx, reg, 1)
		closedAfter := func(d time.Duration) bool {
			time.Sleep(d)
			return command.Must(reg.Stats("payments.charge")).Circuit == circuit.Closed
		}
		assert.True(t, closedAfter(10*time.Second))
		assert.False(t, closedAfter(25*time.Second))
		assert.True(t, closedAfter(30*time.Second))
		stop()
		time.Sleep(time.Minute) // for the callers to end
	})
}
