package durable

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"
)

// Each job has one index key. The keys belong to the stored format.
//
//	KIND/f/TIME/ID          finished at that time
//	KIND/o/SESSION.TIME/ID  owned by that session, and created at that time
//	KIND/w/TIME/ID          waiting, and due at that time
//
// The last two are neighbours, so one scan sees a job that moves between them.
const (
	finishedSection = "/f/"
	ownedSection    = "/o/"
	waitingSection  = "/w/"
)

func (r *record) key() string {
	switch {
	case r.State.Finished():
		return r.Kind + finishedSection + stamp(r.Finished) + "/" + r.ID
	case r.Owner != "":
		return r.Kind + ownedSection + r.Owner + "." + stamp(r.Created) + "/" + r.ID
	}
	return r.Kind + waitingSection + stamp(r.Due) + "/" + r.ID
}

// stamp writes a time so that it sorts.
func stamp(t time.Time) string {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], uint64(max(t.UnixMicro(), 0)))
	return hex.EncodeToString(b[:])
}

// dueOf returns the time in a waiting job's key, or the zero time if there is none.
func dueOf(key string) time.Time {
	order, _ := splitKey(key)
	b, err := hex.DecodeString(order)
	if err != nil || len(b) != 8 {
		return time.Time{}
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(b)))
}

// splitKey returns the last two parts of an index key.
func splitKey(key string) (order, id string) {
	_, rest, _ := strings.Cut(key, "/")
	_, rest, _ = strings.Cut(rest, "/")
	order, id, _ = strings.Cut(rest, "/")
	return order, id
}

// beyond returns the least string above all that begin with prefix, which ends in ASCII.
func beyond(prefix string) string {
	last := len(prefix) - 1
	return prefix[:last] + string(rune(prefix[last]+1))
}

// after returns the least string above s.
func after(s string) string { return s + "\x00" }

// lastKey is above every key, since no UTF-8 text holds this byte.
const lastKey = "\xff"
