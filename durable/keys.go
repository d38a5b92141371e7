package durable

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"
)

// Each job has one index key. The keys belong to the stored format.
//
//	KIND/c/TIME/ID          canceled at that time
//	KIND/d/TIME/ID          succeeded at that time
//	KIND/e/TIME/ID          failed at that time
//	KIND/f/TIME/ID          finished at that time, in format 1
//	KIND/o/SESSION.TIME/ID  running in that session, and created at that time
//	KIND/p/SESSION.TIME/ID  waiting, but held by that session; in format 1 these are under o
//	KIND/w/TIME/ID          waiting, and due at that time
//	KIND/z/                 the kind is paused; this is no job's key
//
// The sections o, p and w are neighbours, so one scan sees a job that moves between them.
const (
	canceledSection        = "/c/"
	succeededSection       = "/d/"
	failedSection          = "/e/"
	format1FinishedSection = "/f/"
	runningSection         = "/o/"
	heldSection            = "/p/"
	waitingSection         = "/w/"
	pausedSection          = "/z/"
)

// Section returns the part of an index key by which [Store.Totals] counts it: up
// to and including its second slash, or all of it if it has fewer.
func Section(key string) string {
	_, rest, _ := strings.Cut(key, "/")
	_, rest, _ = strings.Cut(rest, "/")
	return key[:len(key)-len(rest)]
}

func (r *record) section() string {
	switch {
	case r.State.Finished() && r.format == 1:
		return format1FinishedSection
	case r.State == Succeeded:
		return succeededSection
	case r.State == Failed:
		return failedSection
	case r.State == Canceled:
		return canceledSection
	case r.Owner == "":
		return waitingSection
	case r.State == Running || r.format == 1:
		return runningSection
	}
	return heldSection
}

func (r *record) key() string {
	switch {
	case r.State.Finished():
		return r.Kind + r.section() + sortableTime(r.Finished) + "/" + r.ID
	case r.Owner != "":
		return r.Kind + r.section() + r.Owner + "." + sortableTime(r.Created) + "/" + r.ID
	}
	return r.Kind + r.section() + sortableTime(r.Due) + "/" + r.ID
}

// sortableTime writes a time so that it sorts.
func sortableTime(t time.Time) string {
	var b [8]byte
	binary.BigEndian.PutUint64(b[:], uint64(max(t.UnixMicro(), 0)))
	return hex.EncodeToString(b[:])
}

func parseSortableTime(text string) (time.Time, bool) {
	b, err := hex.DecodeString(text)
	if err != nil || len(b) != 8 {
		return time.Time{}, false
	}
	return time.UnixMicro(int64(binary.BigEndian.Uint64(b))), true
}

// dueOf returns the time in the key of a job without an owner, or the zero time if there is none.
func dueOf(key string) time.Time {
	order, _ := splitKey(key)
	at, _ := parseSortableTime(order)
	return at
}

// splitKey returns the last two parts of an index key.
func splitKey(key string) (order, id string) {
	order, id, _ = strings.Cut(key[len(Section(key)):], "/")
	return order, id
}

// prefixEnd returns the least string above all that begin with prefix, which ends in ASCII.
func prefixEnd(prefix string) string {
	last := len(prefix) - 1
	return prefix[:last] + string(rune(prefix[last]+1))
}

// after returns the least string above s.
func after(s string) string { return s + "\x00" }

// lastKey is above every key, since no UTF-8 text holds this byte.
const lastKey = "\xff"
