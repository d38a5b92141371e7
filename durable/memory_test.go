package durable_test

import (
	"testing"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/storetest"
)

func TestMemoryStore(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(*testing.T) durable.Store { return durable.NewMemoryStore() })
}
