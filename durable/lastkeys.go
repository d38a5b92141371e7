package durable

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"math/big"
	"slices"
	"strings"
	"time"
)

// A store scans only upwards, since etcd would load a whole range to reverse it. So
// this file finds the last keys of a section by a search: it goes back in growing
// steps until a scan comes back full, and then halves the range that is left. Every
// scan is short, and the length of a key bounds their number.

const (
	firstStep  = time.Second
	stepFactor = 16
	// slack is how many times more keys a scan may return than are wanted. The more,
	// the sooner one of them finds enough without being full.
	slack = 4
)

// keySearch looks for the n last keys below end.
type keySearch struct {
	store   *storage
	section string
	n       int

	end   string   // all keys from here up are in found
	found []string // ascending
	// start is empty, or a key from which there are enough. Then the last n are not below it.
	start string
}

// lastKeys returns the n highest keys of a section that are older than the cursor,
// if it is not empty. total is about how many the section has.
func (s *storage) lastKeys(ctx context.Context, section, cursor string, n, total int) ([]string, error) {
	search := keySearch{store: s, section: section, n: n, end: prefixEnd(section)}
	from := s.hints.newest.get(section, section+sortableTime(now()))
	if cursor != "" {
		search.end = section + cursor
		from = search.before(search.end, firstStep)
	}
	if total < slack*n {
		from = section
	}
	for step := firstStep; len(search.found) < n && search.end > section; {
		if err := search.scan(ctx, from); err != nil {
			return nil, err
		}
		if search.start != "" {
			from = search.middle()
		} else {
			from, step = search.before(from, step), min(step, 10*365*24*time.Hour)*stepFactor
		}
	}
	keys := search.found[max(len(search.found)-n, 0):]
	if cursor == "" && len(keys) > 0 {
		s.hints.newest.set(section, keys[0])
	}
	return keys, nil
}

// scan reads from there up to end, and narrows the range by what it finds.
func (k *keySearch) scan(ctx context.Context, from string) error {
	limit := slack * k.n
	keys, err := k.store.scan(ctx, from, k.end, limit)
	if len(keys) == limit {
		k.start = keys[limit-k.n]
		return err
	}
	k.found, k.end = slices.Concat(keys, k.found), from
	if from <= k.start { // the keys that made it a start have gone
		k.start = ""
	}
	return err
}

// before returns the key that is so much older than key, or the start of the section.
func (k *keySearch) before(key string, step time.Duration) string {
	at := dueOf(key).Add(-step)
	if at.UnixMicro() <= 0 {
		return k.section
	}
	return k.section + sortableTime(at)
}

// middle returns a key halfway between start and end. It returns start itself if
// there is none between, or if start is damaged.
func (k *keySearch) middle() string {
	sum := new(big.Int).Add(k.number(k.start), k.number(k.end))
	half := sum.Rsh(sum, 1).FillBytes(make([]byte, keyBytes))
	key := k.section + hex.EncodeToString(half[:8]) + "/" + strings.TrimRight(string(half[8:]), "\x00")
	if key <= k.start || key >= k.end {
		return k.start
	}
	return key
}

const keyBytes = 8 + MaxID

// number returns the time and the id of a key as one number, in the same order as the keys.
func (k *keySearch) number(key string) *big.Int {
	b := make([]byte, keyBytes)
	if key == prefixEnd(k.section) {
		// Most jobs are from the past, so the first half should end about now.
		from := dueOf(k.start)
		key = k.section + sortableTime(from.Add(2*now().Sub(from).Abs()+firstStep))
	}
	_, id := splitKey(key)
	binary.BigEndian.PutUint64(b, uint64(max(dueOf(key).UnixMicro(), 0)))
	copy(b[8:], id)
	return new(big.Int).SetBytes(b)
}
