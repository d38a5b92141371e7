// Package retryafter reads and writes the value of HTTP's Retry-After header.
package retryafter

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Of returns the wait that a response's headers ask for. Some APIs give it in
// milliseconds too, which is finer and comes first. A date is counted from the
// server's own clock, where it shows it.
func Of(header http.Header) (time.Duration, bool) {
	for _, name := range [...]string{"Retry-After-Ms", "X-Amz-Retry-After"} {
		if wait, ok := Decimal(header.Get(name), time.Millisecond); ok {
			return wait, true
		}
	}
	return Parse(header.Get("Retry-After"), serverTime(header))
}

// UntilReset returns the time until X-RateLimit-Reset, if that is a Unix time in
// seconds within the next day, as GitHub's is. Other APIs use other units.
func UntilReset(header http.Header) (time.Duration, bool) {
	seconds, err := strconv.ParseInt(header.Get("X-Ratelimit-Reset"), 10, 64)
	wait := time.Unix(seconds, 0).Sub(serverTime(header))
	if err != nil || wait < 0 || wait > 24*time.Hour {
		return 0, false
	}
	return wait, true
}

func serverTime(header http.Header) time.Time {
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		return time.Now()
	}
	return now
}

// Parse returns the wait that value asks for, as a number of seconds or as a
// date, which is counted from now. A date in the past is a wait of 0. Anything
// else gives false.
func Parse(value string, now time.Time) (time.Duration, bool) {
	if wait, ok := Decimal(value, time.Second); ok {
		return wait, true
	}
	date, err := http.ParseTime(strings.TrimSpace(value))
	if err != nil {
		return 0, false
	}
	return max(date.Sub(now), 0), true
}

// Decimal reads a number of seconds or milliseconds, as unit says, which may have
// a fraction but no sign or exponent. A wait too long for a Duration is the longest one.
func Decimal(value string, unit time.Duration) (time.Duration, bool) {
	value = strings.TrimSpace(value)
	digits := strings.Replace(value, ".", "", 1)
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return 0, false
	}
	wait, err := time.ParseDuration(value + strings.TrimPrefix(unit.String(), "1"))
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
