package bulkhead

import "sync/atomic"

// A count packs three numbers, so that one atomic step changes them together.
// From the lowest bits: calls that run, open streams, and permits ever taken.
// The last wraps around, and only its differences are used.
type count uint64

const (
	fieldBits = 22
	fieldMax  = 1<<fieldBits - 1

	oneRunning count = 1
	oneStream  count = 1 << fieldBits
	oneTaken   count = 1 << (2 * fieldBits)
)

func (c count) running() int64 { return int64(c & fieldMax) }
func (c count) streams() int64 { return int64(c / oneStream & fieldMax) }

// takenSince returns how many permits were taken after an earlier count.
func (c count) takenSince(earlier count) int64 {
	return int64((c&^(oneTaken-1) - earlier&^(oneTaken-1)) / oneTaken)
}

// counter is a count that needs no lock.
type counter struct{ word atomic.Uint64 }

func (c *counter) load() count       { return count(c.word.Load()) }
func (c *counter) add(d count) count { return count(c.word.Add(uint64(d))) }
func (c *counter) sub(d count) count { return c.add(-d) }

// take takes a permit if fewer than limit calls run, and fewer than total calls
// and streams together.
func (c *counter) take(limit, total int64) bool {
	for {
		n := c.load()
		if !n.below(limit, total) {
			return false
		}
		if c.word.CompareAndSwap(uint64(n), uint64(n+oneRunning+oneTaken)) {
			return true
		}
	}
}

func (c count) below(limit, total int64) bool {
	return c.running() < limit && c.running()+c.streams() < total
}
