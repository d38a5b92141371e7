package durable_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

// runAs enqueues stored, and has a worker whose input is a T work on it. It
// returns what the handler got, or what the worker reported.
func runAs[T any](t *testing.T, stored string) (got T, err error) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		producer := register(t, store, same[json.RawMessage])
		require.NoError(t, producer.Enqueue(t.Context(), "a", json.RawMessage(stored)))
		before, _ := store.Get(t.Context(), []string{"a"})
		n := plain(t, store, spec{Run: echo})
		_, bad := durable.Register(n.Queue, durable.Spec[T, bool]{Kind: "typed", Run: func(_ context.Context, in T) (bool, error) {
			got = in
			return true, nil
		}})
		require.NoError(t, bad)
		require.NoError(t, n.Drain(t.Context()))
		if reports := n.seen(durable.Unreadable); len(reports) > 0 {
			err = reports[0].Err
			after, _ := store.Get(t.Context(), []string{"a"})
			require.Equal(t, before[0].Data, after[0].Data)
			require.Len(t, reports, 1)
		}
	})
	return got, err
}

func misfit[T any](t *testing.T, stored string) error {
	_, err := runAs[T](t, stored)
	return err
}

type payment struct{ Amount int }

// renamed reads the older form of itself.
type renamed payment

func (r *renamed) UnmarshalJSON(data []byte) error {
	var either struct{ Amount, Cents int }
	err := json.Unmarshal(data, &either)
	r.Amount = either.Amount + either.Cents
	return err
}

func TestInputWithDataThatItsTypeWouldLoseIsLeftAndReported(t *testing.T) {
	type ignoring struct {
		DryRun bool `json:"-"`
	}
	type mixed struct {
		Old renamed
		New payment
	}
	for want, err := range map[string]error{
		`input has the field "Cents"`:           misfit[payment](t, `{"Cents":1250}`),
		`input has the field "DryRun"`:          misfit[*payment](t, `{"Amount":1,"DryRun":true}`),
		`has the field "DryRun", which its`:     misfit[ignoring](t, `{"DryRun":true}`),
		`input.Lines[][] has the field "Cents"`: misfit[struct{ Lines map[string][]payment }](t, `{"Lines":{"a":[{"Cents":1}]}}`),
		`input.New has the field "Cents"`:       misfit[mixed](t, `{"Old":{"Cents":1},"New":{"Cents":1}}`),
		"more elements than the type [2]int":    misfit[[2]int](t, `[1,2,3]`),
		"more digits than the type float32":     misfit[float32](t, `0.123456789012`),
		"more digits than the type float64":     misfit[float64](t, `9007199254740993`),
		"input[] has more digits":               misfit[map[string]any](t, `{"id":9007199254740993}`),
	} {
		assert.ErrorIs(t, err, durable.ErrUnreadable, want)
		assert.ErrorContains(t, err, want)
	}
}

func TestChangesOfATypeThatLoseNothingAreHarmless(t *testing.T) {
	type grown struct {
		payment
		Currency string
		Rate     float32
		Tagged   int `json:"Cents"`
	}
	got, err := runAs[grown](t, `{"amount":5,"Cents":7,"Rate":0.10,"DryRun":false,"Note":"","Tags":null}`)
	require.NoError(t, err)
	require.Equal(t, grown{payment: payment{5}, Rate: 0.1, Tagged: 7}, got)

	migrated, err := runAs[[]renamed](t, `[{"Cents":1250}]`)
	require.NoError(t, err)
	require.Equal(t, []renamed{{1250}}, migrated)
}

func TestStoredResultOrInputThatNoLongerFitsIsAnError(t *testing.T) {
	type old struct{ Cents int }
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		_, err := register(t, store, same[old]).Do(t.Context(), "a", old{1250})
		require.NoError(t, err)
		kind := register(t, store, same[payment])
		_, err = kind.Wait(t.Context(), "a")
		require.ErrorIs(t, err, durable.ErrUnreadable)
		require.ErrorContains(t, err, `result has the field "Cents"`)
		require.ErrorIs(t, kind.Enqueue(t.Context(), "a", payment{}), durable.ErrConflict, "the inputs are alike only once data is lost")
	})
}

func TestResultOfAnEarlierStepThatNoLongerFitsLeavesTheJob(t *testing.T) {
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		const data = `{"format":1,"k":"typed","s":"waiting","in":0,"out":{"Cents":1},"step":"ship"}`
		_, err := store.Commit(t.Context(), []durable.Write{{ID: "a", Key: "typed/w/0000000000000000/a", Data: []byte(data)}})
		require.NoError(t, err)
		n := plain(t, store, spec{Run: echo})
		_, err = durable.Register(n.Queue, durable.Spec[int, payment]{
			Kind: "typed", Run: func(context.Context, int) (payment, error) { return payment{}, nil },
			Then: []durable.Step[int, payment]{{Name: "ship", Run: func(_ context.Context, _ int, p payment) (payment, error) { return p, nil }}},
		})
		require.NoError(t, err)
		require.NoError(t, n.Drain(t.Context()))
		require.ErrorContains(t, n.seen(durable.Unreadable)[0].Err, `result has the field "Cents"`)
	})
}
