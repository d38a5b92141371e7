// Package check words the errors of every layer's Settings.Validate: each
// names the key, the value and what is allowed.
package check

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// AtLeast refuses a value below least.
func AtLeast[T int | time.Duration](key string, v, least T) error {
	if v < least {
		return fmt.Errorf("%s: %v is not allowed: use %v or more", key, v, least)
	}
	return nil
}

// Positive refuses a duration of zero or less.
func Positive(key string, d time.Duration) error {
	if d <= 0 {
		return fmt.Errorf("%s: %v is not allowed: use a duration above zero, such as 500ms or 2s", key, d)
	}
	return nil
}

// PositiveNumber refuses what is not a finite number above zero.
func PositiveNumber(key string, v float64) error {
	if v > 0 && !math.IsInf(v, 0) {
		return nil
	}
	return fmt.Errorf("%s: %v is not allowed: use a number above 0", key, v)
}

// Rate refuses what is outside [0, 1].
func Rate(key string, v float64) error {
	if v >= 0 && v <= 1 {
		return nil
	}
	return fmt.Errorf("%s: %v is not allowed: use a rate from 0 to 1, such as 0.5 or 50%%", key, v)
}

// PositiveRate refuses what is outside (0, 1].
func PositiveRate(key string, v float64) error {
	if v > 0 && v <= 1 {
		return nil
	}
	return fmt.Errorf("%s: %v is not allowed: use a rate above 0 and at most 1, such as 0.5 or 50%%", key, v)
}

// OrAuto widens another check to a key that may be learned.
func OrAuto(auto bool, err error) error {
	if auto || err == nil {
		return nil
	}
	return fmt.Errorf("%w, or auto", err)
}

// OneOf refuses what is not among the choices.
func OneOf[T ~string](key string, v T, choices ...T) error {
	if slices.Contains(choices, v) {
		return nil
	}
	return fmt.Errorf("%s: %q is not allowed: use one of %s", key, v, strings.Join(Strings(choices), ", "))
}

// Strings converts a list of choices to plain strings.
func Strings[T ~string](choices []T) []string {
	out := make([]string, len(choices))
	for i, c := range choices {
		out[i] = string(c)
	}
	return out
}

// Nearest returns the candidate that is the fewest edits away from word, or ""
// if there is none. Only the first 128 bytes of each are compared.
func Nearest(word string, candidates []string) string {
	const compared = 128
	best, least := "", math.MaxInt
	for _, c := range candidates {
		d := distance(word[:min(len(word), compared)], c[:min(len(c), compared)])
		if cmp.Or(cmp.Compare(d, least), cmp.Compare(c, best)) < 0 {
			best, least = c, d
		}
	}
	return best
}

// distance counts the insertions and deletions that turn a into b. Leaving
// substitution out favours a candidate that contains the word.
func distance(a, b string) int {
	common := make([]int, len(b)+1)
	for i := range len(a) {
		diagonal := 0
		for j := range len(b) {
			above := common[j+1]
			if a[i] == b[j] {
				common[j+1] = diagonal + 1
			} else {
				common[j+1] = max(above, common[j])
			}
			diagonal = above
		}
	}
	return len(a) + len(b) - 2*common[len(b)]
}

// Acts refuses to make a layer alone from settings that are switched off, since
// a forgotten Enabled would silently protect nothing. Settings that are
// otherwise the defaults ask for nothing, and are accepted.
func Acts(feature string, enabled, otherwiseDefault bool) error {
	if otherwiseDefault {
		return nil
	}
	return On(feature+".enabled", "Enabled", enabled)
}

// On is [Acts] for a switch that is off by default, where nothing can show that
// off was meant.
func On(key, field string, on bool) error {
	if on {
		return nil
	}
	return fmt.Errorf("%s: false is not allowed here, because the other settings would do nothing: "+
		"set %s to true; to switch the layer off, call Configure afterwards", key, field)
}
