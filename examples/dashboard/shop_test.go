package main

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/durable"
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

func TestReplicaHasSomethingOfEverythingToShow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began = time.Now()
		ctx, stop := context.WithCancel(t.Context())
		handler := shop{jobs: durable.NewMemoryStore()}.startReplica(ctx, true)
		time.Sleep(45 * time.Second)
		read := func(path string) string {
			w := httptest.NewRecorder()
			handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/api/v1/"+path, nil))
			return w.Body.String()
		}
		assert.Contains(t, read("command?name=cart.load"), `"health":"failing"`)
		for _, stat := range []string{"open_streams", "paused_quotas", "endpoints"} {
			assert.Contains(t, read("command?name=assistant.answer"), `"`+stat+`":`)
		}
		assert.Contains(t, read("command?name=payments.charge"), `"circuit.reason":`)
		assert.Contains(t, read("jobs"), `"oldest_due":`)
		stop()
		time.Sleep(time.Minute) // for the callers to end
	})
}
