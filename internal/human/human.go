// Package human writes numbers as they stand in a sentence for an operator.
package human

import (
	"strconv"
	"time"
)

// Count returns n with its noun, such as "1 call" or "17 calls".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Percent returns a share such as "0.4%" or "60%".
func Percent(share float64) string { return short(100*share) + "%" }

// Duration returns a time such as "38 ms" or "2.3 s".
func Duration(d time.Duration) string {
	if d.Round(time.Millisecond) < time.Second {
		return short(d.Seconds()*1000) + " ms"
	}
	return short(d.Seconds()) + " s"
}

// short keeps one decimal below ten, and none above.
func short(v float64) string {
	decimals := 0
	if tenths := int(10*v + 0.5); tenths < 100 && tenths%10 != 0 {
		decimals = 1
	}
	return strconv.FormatFloat(v, 'f', decimals, 64)
}
