package retryafter_test

import (
	"math"
	"math/big"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/internal/httpx/retryafter"
)

var now = time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)

var legal = map[string]time.Duration{
	"0":                              0,
	"2.0":                            2 * time.Second,
	"0.25":                           250 * time.Millisecond,
	"120":                            2 * time.Minute,
	" 007\t":                         7 * time.Second,
	"1772366400":                     1772366400 * time.Second, // a Unix time is a very long wait
	"9223372037":                     math.MaxInt64,
	"99999999999999999999999":        math.MaxInt64,
	"Sun, 01 Mar 2026 12:00:30 GMT":  30 * time.Second,
	"Sunday, 01-Mar-26 12:01:00 GMT": time.Minute,
	"Sun Mar  1 13:00:00 2026":       time.Hour,
	"Sun, 01 Mar 2026 11:00:00 GMT":  0,
	"Fri, 31 Dec 9999 23:59:59 GMT":  math.MaxInt64,
}

var rubbish = []string{"", " ", "-5", "+5", "1.5.", "1e3", "1_0", "0x10", "5s", "1, 2", "soon", "٣", "2026-03-01T12:00:30Z"}

func TestParseReadsSecondsAndDates(t *testing.T) {
	for value, want := range legal {
		got, ok := retryafter.Parse(value, now)
		assert.True(t, ok, value)
		assert.Equal(t, want, got, value)
	}
}

func TestParseRefusesAnythingElse(t *testing.T) {
	for _, value := range rubbish {
		_, ok := retryafter.Parse(value, now)
		assert.False(t, ok, value)
	}
}

func TestFormatRoundsUp(t *testing.T) {
	for wait, want := range map[time.Duration]string{
		math.MinInt64: "1", 0: "1", 1: "1", time.Second: "1", time.Second + 1: "2", math.MaxInt64: "9223372037",
	} {
		assert.Equal(t, want, retryafter.Format(wait), wait)
	}
}

func FuzzParse(f *testing.F) {
	for value := range legal {
		f.Add(value)
	}
	for _, value := range rubbish {
		f.Add(value)
	}
	digits, decimal := regexp.MustCompile(`^[0-9]+$`), regexp.MustCompile(`^([0-9]+\.?[0-9]*|\.[0-9]+)$`)
	f.Fuzz(func(t *testing.T, value string) {
		wait, ok := retryafter.Parse(value, now)
		require.GreaterOrEqual(t, wait, time.Duration(0))
		value = strings.TrimSpace(value)
		_, notDate := http.ParseTime(value)
		require.Equal(t, decimal.MatchString(value) || notDate == nil, ok)
		if !ok {
			require.Zero(t, wait)
			return
		}
		if digits.MatchString(value) {
			exact, _ := new(big.Int).SetString(value, 10)
			if exact.Mul(exact, big.NewInt(int64(time.Second))); !exact.IsInt64() {
				exact.SetInt64(math.MaxInt64)
			}
			require.Equal(t, time.Duration(exact.Int64()), wait)
		}
		again, ok := retryafter.Parse(retryafter.Format(wait), now)
		require.True(t, ok)
		require.GreaterOrEqual(t, again, wait)
	})
}

func TestOfPrefersMillisecondsThatItCanRead(t *testing.T) {
	const seconds = 2 * time.Second
	for value, want := range map[string]time.Duration{
		"1500": 1500 * time.Millisecond, "0.5": 500 * time.Microsecond, "0": 0, "99999999999999999999": math.MaxInt64,
		"": seconds, ".": seconds, "-1": seconds, "1.2.3": seconds, "1h1": seconds, "NaN": seconds,
	} {
		got, ok := retryafter.Of(http.Header{"Retry-After": {"2"}, "Retry-After-Ms": {value}})
		assert.True(t, ok, value)
		assert.Equal(t, want, got, value)
	}
}
