// Package retryafter reads and writes the value of HTTP's Retry-After header.
package retryafter

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Of returns the wait that a response's headers ask for. Retry-After-Ms, which
// some APIs send beside Retry-After, is the finer of the two and comes first. A
// date is counted from the server's own clock, where it shows it.
func Of(header http.Header) (time.Duration, bool) {
	if wait, ok := parseMilliseconds(header.Get("Retry-After-Ms")); ok {
		return wait, true
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return Parse(header.Get("Retry-After"), now)
}

// Parse returns the wait that value asks for, as a number of seconds or as a
// date, which is counted from now. A date in the past is a wait of 0, and a wait
// too long for a Duration is the longest one. Anything else gives false.
func Parse(value string, now time.Time) (time.Duration, bool) {
	value = strings.TrimSpace(value)
	if value == "" {
		return 0, false
	}
	if strings.Trim(value, "0123456789") == "" {
		seconds, _ := strconv.ParseInt(value, 10, 64) // out of range, it is the greatest
		if seconds > int64(math.MaxInt64/time.Second) {
			return math.MaxInt64, true
		}
		return time.Duration(seconds) * time.Second, true
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	return max(date.Sub(now), 0), true
}

// parseMilliseconds reads a decimal number, which may have a fraction.
func parseMilliseconds(value string) (time.Duration, bool) {
	value = strings.TrimSpace(value)
	digits := strings.Replace(value, ".", "", 1)
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, false
	}
	wait, err := time.ParseDuration(value + "ms")
	if err != nil { // it is too long
		return math.MaxInt64, true
	}
	return wait, true
}

// Format returns wait in whole seconds, rounded up and at least 1, so that a
// client never comes back early or at once.
func Format(wait time.Duration) string {
	return strconv.FormatInt(int64((max(wait, 1)-1)/time.Second+1), 10)
}
