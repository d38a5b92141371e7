package durable_test

import (
	"context"
	"encoding/json"
	"math/big"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/durable"
)

func same[T any](_ context.Context, in T) (T, error) { return in, nil }

// refusal returns the error of registering a kind whose input and result are a T.
func refusal[T any](t *testing.T) error {
	q, err := durable.New(durable.NewMemoryStore(), durable.Options{})
	require.NoError(t, err)
	defer q.Close()
	_, err = durable.Register(q, durable.Spec[T, T]{Kind: "k", Run: same[T]})
	return err
}

type redacted string

func (redacted) MarshalJSON() ([]byte, error) { return []byte(`"***"`), nil }

type (
	line struct {
		Item  string
		cents int
	}
	buyer  struct{ ID string }
	seller struct{ ID string }
	date   struct{ time.Time }
	tree   struct{ Children []tree }
)

func TestTypeThatJSONWouldNotKeepIsRefusedAtRegistration(t *testing.T) {
	require.Equal(t, 1, line{cents: 1}.cents)
	for want, err := range map[string]error{
		"input.cents is not exported":       refusal[line](t),
		"result.Lines[][].cents is not":     refusal[struct{ Lines map[string][]*line }](t),
		"result.Err is an interface":        refusal[struct{ Err error }](t),
		"input.Done is a chan":              refusal[struct{ Done chan int }](t),
		"input.Password is written by a":    refusal[struct{ Password redacted }](t),
		"input has keys of the type float6": refusal[map[float64]int](t),
		`two fields named "ID"`: refusal[struct {
			buyer
			seller
		}](t),
		"input.Name would be lost": refusal[struct {
			time.Time
			Name string
		}](t),
		"input.buyer is a pointer": refusal[struct{ *buyer }](t),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestWhatJSONKeepsIsAccepted(t *testing.T) {
	type everything struct {
		buyer
		Seller  seller `json:"seller,omitzero"`
		When    time.Time
		Wrapped date
		Big     *big.Int
		Hosts   map[netip.Addr][]byte
		Tree    tree
		Raw     json.RawMessage
		Loose   map[string]any
		Done    chan int `json:"-"`
		cache   any      `json:"-"`
		_       struct{}
	}
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		in := everything{
			buyer: buyer{"b"}, When: time.Unix(1, 2).UTC(), Big: new(big.Int).Lsh(big.NewInt(1), 99), Tree: tree{[]tree{{}}},
			Hosts: map[netip.Addr][]byte{netip.IPv6Loopback(): {0xff}}, Raw: json.RawMessage("9007199254740993"),
			Loose: map[string]any{"a": []any{nil, true, 1.5, "s", map[string]any{}}}, cache: 1,
		}
		result, err := register(t, store, same[everything]).Do(t.Context(), "a", in)
		require.NoError(t, err)
		in.cache = nil
		require.Equal(t, in, result.Value)
	})
}

func TestValueThatJSONWouldChangeIsRefused(t *testing.T) {
	type loose struct{ Fields map[string]any }
	bubble(t, func(t *testing.T, store *durable.MemoryStore) {
		kind := register(t, store, func(context.Context, loose) (any, error) { return int64(1<<53 + 1), nil })
		for want, v := range map[string]any{"int64": int64(1<<53 + 1), "[]uint8": []any{[]byte("x")}, "time.Time": time.Now()} {
			assert.ErrorContains(t, kind.Enqueue(t.Context(), want, loose{map[string]any{"v": v}}), "the input holds the type "+want+" in an interface")
		}
		result, err := kind.Do(t.Context(), "result", loose{})
		require.ErrorContains(t, err, "the result holds the type int64 in an interface")
		require.Len(t, result.History, 1)
	})
}
