package command

import (
	"iter"
	"math"
	"math/bits"
	"sync/atomic"
	"time"
)

const numBuckets = 9*10 + 2

// bounds[i] is the longest duration in bucket i. firstBucket[n] is the first bucket
// that can hold a duration of n bits.
var bounds, firstBucket = func() (bounds [numBuckets]time.Duration, firstBucket [65]uint8) {
	steps := [10]time.Duration{100, 125, 150, 200, 250, 300, 400, 500, 600, 800}
	unit := time.Microsecond / 100
	for i := range numBuckets - 1 {
		if i > 0 && i%10 == 0 {
			unit *= 10
		}
		bounds[i] = steps[i%10] * unit
	}
	bounds[numBuckets-1] = math.MaxInt64
	for n := 1; n < 64; n++ {
		firstBucket[n] = firstBucket[n-1]
		for bounds[firstBucket[n]] < 1<<(n-1) {
			firstBucket[n]++
		}
	}
	return bounds, firstBucket
}()

func bucketOf(d time.Duration) uint8 {
	i := firstBucket[bits.Len64(uint64(d))]
	for d > bounds[i] {
		i++
	}
	return i
}

// latencyRecorder is a histogram that is safe for concurrent use.
type latencyRecorder struct {
	sum    atomic.Uint64 // in units of 64ns, which lasts for 37,000 years of runs
	counts [numBuckets]atomic.Uint64
}

const sumUnit = 64 * time.Nanosecond

// record counts d, which must not be negative.
func (r *latencyRecorder) record(d time.Duration) {
	r.counts[bucketOf(d)].Add(1)
	r.sum.Add((uint64(d) + uint64(sumUnit/2)) / uint64(sumUnit))
}

// snapshot returns what has been recorded.
func (r *latencyRecorder) snapshot() Histogram {
	h := Histogram{sum: r.sum.Load()}
	for i := range h.counts {
		h.counts[i] = r.counts[i].Load()
	}
	return h
}

// Histogram counts durations in fixed buckets, ten to a decade, from a microsecond
// to a thousand seconds. The zero value is empty.
type Histogram struct {
	sum    uint64
	counts [numBuckets]uint64
}

// Count returns how many durations there are.
func (h Histogram) Count() (n uint64) {
	for _, c := range h.counts {
		n += c
	}
	return n
}

// Seconds returns their sum.
func (h Histogram) Seconds() float64 { return float64(h.sum) * sumUnit.Seconds() }

// Since returns what was added after an earlier snapshot of the same source.
func (h Histogram) Since(earlier *Histogram) Histogram {
	d := Histogram{sum: h.sum - earlier.sum}
	for i := range d.counts {
		d.counts[i] = h.counts[i] - earlier.counts[i]
	}
	return d
}

// Plus returns h with n further durations of d, which must not be negative. With
// it and Cumulative, histograms can be merged.
func (h Histogram) Plus(d time.Duration, n uint64) Histogram {
	h.counts[bucketOf(d)] += n
	h.sum += n * uint64(d/sumUnit)
	return h
}

// Quantile estimates the duration that a share q of all do not exceed, within
// the width of a bucket (at most a third). It is 0 for an empty histogram.
func (h Histogram) Quantile(q float64) time.Duration {
	rank, lower := min(max(q, 0), 1)*float64(h.Count()), time.Duration(0)
	for i, c := range h.counts[:numBuckets-1] {
		if c > 0 && rank <= float64(c) {
			return lower + time.Duration(float64(bounds[i]-lower)*rank/float64(c))
		}
		rank, lower = rank-float64(c), bounds[i]
	}
	if h.counts[numBuckets-1] == 0 {
		return 0
	}
	return lower
}

// Cumulative yields each finite bound, rising, with the count of durations up
// to and including it. The bounds are 1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6 and 8
// times the powers of ten.
func (h Histogram) Cumulative() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var n uint64
		for i, c := range h.counts[:numBuckets-1] {
			n += c
			if !yield(bounds[i], n) {
				return
			}
		}
	}
}
