package bulkhead

import "sync/atomic"

// A count packs three numbers, so that one atomic step changes them together.
// From the lowest bits: calls that run, open streams, and permits ever taken.
// The last wraps around, and only its differences are used.
type count uint64

const (
	fieldBits  = 22
	fieldMax   = 1<<fieldBits - 1
	numberBits = 64 - 2*fieldBits

	oneRunning count = 1
	oneStream  count = 1 << fieldBits
	oneTaken   count = 1 << (2 * fieldBits)
)

func (c count) running() int64 { return int64(c & fieldMax) }
func (c count) streams() int64 { return int64(c / oneStream & fieldMax) }
func (c count) taken() number  { return number(c / oneTaken) }

// below reports whether fewer than limit calls run, and fewer than total calls and
// streams together.
func (c count) below(limit, total int64) bool {
	return c.running() < limit && c.running()+c.streams() < total
}

// A number is the low bits of a call's number.
type number uint32

// since returns how many calls were sent after an earlier one, up to n.
func (n number) since(earlier number) int64 { return int64((n - earlier) % (1 << numberBits)) }

// after reports whether n is the later of two recent calls.
func (n number) after(other number) bool { return n.since(other) < 1<<(numberBits-1) }

// counter is a count that needs no lock.
type counter struct{ word atomic.Uint64 }

func (c *counter) load() count       { return count(c.word.Load()) }
func (c *counter) add(d count) count { return count(c.word.Add(uint64(d))) }
func (c *counter) sub(d count) count { return c.add(-d) }

// take takes a permit if the count is below both limits, and returns the new count.
func (c *counter) take(limit, total int64) (count, bool) {
	for {
		n := c.load()
		if !n.below(limit, total) {
			return n, false
		}
		if next := n + oneRunning + oneTaken; c.word.CompareAndSwap(uint64(n), uint64(next)) {
			return next, true
		}
	}
}
