package lossless_test

import (
	"encoding/json"
	"math/big"
	"net/netip"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/lossless"
)

// Stamp writes and reads itself as an object.
type Stamp struct{ By string }

func (s Stamp) MarshalJSON() ([]byte, error) { return json.Marshal(map[string]string{"by": s.By}) }

func (s *Stamp) UnmarshalJSON(data []byte) error {
	var fields map[string]string
	err := json.Unmarshal(data, &fields)
	s.By = fields["by"]
	return err
}

// Lenient only reads itself.
type Lenient struct{ Note string }

func (l *Lenient) UnmarshalJSON(data []byte) error {
	type plain Lenient
	return json.Unmarshal(data, (*plain)(l))
}

type Stamped struct {
	Stamp
	Cents int
}

// careful embeds a type with methods, and has its own.
type careful struct {
	Stamp
	Cents int
}

type carefulForm struct {
	By    string `json:"by"`
	Cents int    `json:",omitempty"`
}

func (c careful) MarshalJSON() ([]byte, error) { return json.Marshal(carefulForm{c.By, c.Cents}) }

func (c *careful) UnmarshalJSON(data []byte) error {
	var form carefulForm
	err := json.Unmarshal(data, &form)
	c.By, c.Cents = form.By, form.Cents
	return err
}

func refusal[T any]() error {
	_, err := lossless.For[T]("value")
	return err
}

func roundTrip[T any](t *testing.T, v T) (T, error) {
	codec, err := lossless.For[T]("value")
	require.NoError(t, err)
	data, err := codec.Encode(v)
	if err != nil {
		return v, err
	}
	return codec.Decode(data)
}

func TestFieldsBesideAnEmbeddedTypeWithMethodsAreRefusedWithTheType(t *testing.T) {
	type dated struct {
		time.Time
		Cents int
	}
	type onlyRead struct {
		Lenient
		Cents int
	}
	for name, err := range map[string]error{
		"text":       refusal[dated](),
		"object":     refusal[Stamped](),
		"only read":  refusal[onlyRead](),
		"two deep":   refusal[struct{ Stamped }](),
		"in a slice": refusal[map[string][]*Stamped](),
	} {
		assert.ErrorContains(t, err, "would be lost: the JSON methods of an embedded type", name)
	}
}

func TestStructWithMethodsOfItsOwnIsKept(t *testing.T) {
	want := []careful{{Stamp{"a"}, 1250}, {}}
	got, err := roundTrip(t, want)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestValuesThatWouldChangeAreRefused(t *testing.T) {
	type late struct {
		Stamp
		When time.Time
	}
	_, err := roundTrip(t, map[string]late{"a": {When: time.Unix(1, 0)}})
	assert.ErrorContains(t, err, "would lose the field When")
	_, err = roundTrip(t, "caf\xe9")
	assert.ErrorContains(t, err, "not UTF-8")
	_, err = roundTrip(t, map[string]int{"caf\xe9": 1})
	assert.ErrorContains(t, err, "not UTF-8")
	_, err = roundTrip[any](t, []any{9007199254740993})
	assert.ErrorContains(t, err, "holds the type int in an interface")
}

// money writes itself only through a pointer.
type money struct{ cents int }

func (m *money) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(m.cents), 10), nil }

func (m *money) UnmarshalText(text []byte) (err error) {
	m.cents, err = strconv.Atoi(string(text))
	return err
}

func TestMapValueWhoseMethodWouldNotBeCalledIsRefused(t *testing.T) {
	for _, err := range []error{refusal[map[string]money](), refusal[map[string]big.Int](), refusal[map[int]struct{ Price [1]money }]()} {
		assert.ErrorContains(t, err, "make the map's values pointers")
	}
	type prices struct {
		One  *money
		Many []money
		At   time.Time
	}
	want := map[string]prices{"a": {One: &money{5}, Many: []money{{7}}}}
	got, err := roundTrip(t, want)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

// folded is read in lower case.
type folded string

func (f *folded) UnmarshalText(text []byte) error {
	*f = folded(strings.ToLower(string(text)))
	return nil
}

func TestMapKeyThatWouldChangeIsRefused(t *testing.T) {
	type seat struct {
		netip.Addr
		Port int
	}
	_, err := roundTrip(t, map[seat]int{{netip.IPv6Loopback(), 80}: 1})
	assert.ErrorContains(t, err, "holds a map key")
	_, err = roundTrip(t, map[folded]int{"a": 1, "A": 2})
	assert.ErrorContains(t, err, "holds a map key")

	type kept struct {
		Hosts map[netip.Addr]int
		Names map[folded]int
		None  map[folded]int
	}
	want := kept{Hosts: map[netip.Addr]int{netip.IPv6Loopback(): 1}, Names: map[folded]int{"a": 1}}
	got, err := roundTrip(t, want)
	require.NoError(t, err)
	require.Equal(t, want, got)
}
