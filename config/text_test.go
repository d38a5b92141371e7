package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKeyThatTakesANumberOrAuto(t *testing.T) {
	k := key("bulkhead.limit", orAuto(count, 0), func(s *Settings) *int { return &s.Bulkhead.Limit }, "")
	assert.True(t, k.Auto)
	var s Settings
	for text, want := range map[string]string{"12": "12", "Auto": "auto"} {
		require.NoError(t, k.parse(&s, text))
		assert.Equal(t, want, k.Format(&s))
		assert.Equal(t, want == "auto", s.Bulkhead.Limit == 0)
	}
	assert.ErrorContains(t, k.parse(&s, "0"), "use a value above 0, or auto")
	assert.ErrorContains(t, k.parse(&s, "many"), "in digits only, or auto")
}
