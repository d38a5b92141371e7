package storetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/resilient/resilient/durable"
)

func create(id, key string) durable.Write {
	return durable.Write{ID: id, Key: key, Data: []byte("data of " + id)}
}

func (s suite) writesCompareRevisions() {
	equal(s, "revision of a missing record", s.get("a")[0].Revision, 0)
	first := s.apply(create("a", "k1"))
	second := s.apply(durable.Write{ID: "a", Revision: first, OldKey: "k1", Key: "k2", Data: []byte("new")})
	current := durable.Record{Revision: second, Data: []byte("new")}
	for what, w := range map[string]durable.Write{
		"second creation": create("a", "k3"),
		"stale update":    {ID: "a", Revision: first, OldKey: "k2", Key: "k3", Data: []byte("stale")},
		"stale deletion":  {ID: "a", Revision: first, OldKey: "k2"},
	} {
		equal(s, "outcome of a "+what, s.commit(w)[0], durable.Outcome{Record: current})
		equal(s, "record after a "+what, s.get("a")[0], current)
		equal(s, "index after a "+what, s.index(), []string{"k2"})
	}
	missing := s.commit(durable.Write{ID: "b", Revision: second, OldKey: "k2", Key: "k4", Data: []byte("x")})[0]
	s.that(!missing.Applied && missing.Revision == 0, "outcome of an update of a missing record: %+v", missing)
}

func (s suite) revisionsRiseAcrossDeletion() {
	old := s.apply(create("a", "k"))
	s.apply(durable.Write{ID: "a", Revision: old, OldKey: "k"})
	equal(s, "revision of a deleted record", s.get("a")[0].Revision, 0)
	equal(s, "index after a deletion", s.index(), []string{})
	again := s.apply(create("a", "k"))
	s.that(again > old, "a record made anew has revision %d, and had %d before", again, old)
}

func (s suite) batchHasAnOutcomeForEachWrite() {
	var writes, taken []durable.Write
	var ids []string
	for i := range 600 {
		id := fmt.Sprintf("%03d", i)
		ids, writes = append(ids, id), append(writes, create(id, "new/"+id))
		if i%3 == 0 {
			taken = append(taken, durable.Write{ID: id, Key: "old/" + id, Data: []byte("taken " + id)})
		}
	}
	s.commit(taken...)
	outcomes, records := s.commit(writes...), s.get(ids...)
	for i, o := range outcomes {
		equal(s, "applied, of "+ids[i], o.Applied, i%3 != 0)
		if o.Applied {
			equal(s, "record "+ids[i], records[i], durable.Record{Revision: o.Revision, Data: writes[i].Data})
		} else {
			equal(s, "data in the refusal of "+ids[i], o.Data, taken[i/3].Data)
		}
	}
	equal(s, "size of the index", len(s.index()), len(writes))
}

// largeRecords uses records above the largest job, and together far above gRPC's usual 4 MiB.
func (s suite) largeRecords() {
	var writes []durable.Write
	var ids []string
	for i := range 20 {
		id := strconv.Itoa(i)
		ids = append(ids, id)
		writes = append(writes, durable.Write{ID: id, Key: id, Data: bytes.Repeat([]byte{byte(i), 0xff, 0}, durable.MaxPayload*5/6)})
	}
	s.commit(writes...)
	refusals := s.commit(writes...)
	for i, r := range s.get(ids...) {
		s.that(bytes.Equal(r.Data, writes[i].Data), "large record %d came back changed", i)
		s.that(bytes.Equal(refusals[i].Data, writes[i].Data), "the refusal of large record %d lacks its data", i)
	}
}

func (s suite) totalsFollowTheIndex() {
	s.awaitTotals(map[string]int{})
	first := s.apply(create("1", "a/w/1"))
	s.commit(create("2", "a/w/2/x"), create("3", "a-b/w/3"), create("4", "é/z/"))
	s.awaitTotals(map[string]int{"a/w/": 2, "a-b/w/": 1, "é/z/": 1})

	s.commit(create("1", "a/w/refused"), durable.Write{ID: "2", Revision: first + 1000, OldKey: "a/w/2/x"})
	moved := s.apply(durable.Write{ID: "1", Revision: first, OldKey: "a/w/1", Key: "a/d/1", Data: []byte("x")})
	kept := s.apply(durable.Write{ID: "1", Revision: moved, OldKey: "a/d/1", Key: "a/d/1", Data: []byte("y")})
	s.awaitTotals(map[string]int{"a/w/": 1, "a/d/": 1, "a-b/w/": 1, "é/z/": 1})
	s.apply(durable.Write{ID: "1", Revision: kept, OldKey: "a/d/1"})
	s.awaitTotals(map[string]int{"a/w/": 1, "a-b/w/": 1, "é/z/": 1})
}

func (s suite) awaitTotals(want map[string]int) {
	s.Helper()
	s.eventually(fmt.Sprint("the totals ", want), func() bool {
		totals, err := s.store.Totals(s.Context())
		s.ok(err)
		return maps.Equal(totals, want)
	})
}

func (s suite) indexFollowsRecords() {
	revision := s.apply(create("1", "b"))
	s.commit(create("4", "d"), create("3", "a"), create("2", "c"))
	equal(s, "keys in [b, d)", s.scan("b", "d", 10), []string{"b", "c"})
	equal(s, "first two keys", s.scan("", "z", 2), []string{"a", "b"})
	equal(s, "keys after b", s.scan("b\x00", "z", 10), []string{"c", "d"})
	equal(s, "keys in an empty range", s.scan("x", "z", 10), []string{})

	revision = s.apply(durable.Write{ID: "1", Revision: revision, OldKey: "b", Key: "b", Data: []byte("x")})
	equal(s, "index after an update under the same key", s.index(), []string{"a", "b", "c", "d"})
	s.apply(durable.Write{ID: "1", Revision: revision, OldKey: "b", Key: "e", Data: []byte("x")})
	equal(s, "index after a move", s.index(), []string{"a", "c", "d", "e"})

	n, err := s.store.Count(s.Context(), "c", "e")
	s.ok(err)
	equal(s, "count of [c, e)", n, 2)
	ids, err := s.store.IDs(s.Context(), "2", 2)
	s.ok(err)
	equal(s, "two ids from 2", ids, []string{"2", "3"})
}

func (s suite) textStaysText() {
	texts := []string{"a", "A", "a ", "a/b", "a/", "/", "../x", "%", "_", "'; DROP TABLE jobs; --", "007", "7", "7.0", "é", "e\u0301", "\uffff", "😀", "\x01pause/a"}
	for _, text := range texts {
		s.apply(create(text, text))
	}
	slices.Sort(texts)
	equal(s, "keys in byte order", s.index(), texts)
	ids, err := s.store.IDs(s.Context(), "", 100)
	s.ok(err)
	equal(s, "ids in byte order", ids, texts)
	for i, r := range s.get(texts...) {
		equal(s, "data", string(r.Data), "data of "+texts[i])
	}
}

func (s suite) concurrentSwapsLoseNothing() {
	const writers, each = 4, 10
	s.apply(durable.Write{ID: "n", Key: "0", Data: []byte("0")})
	start := s.get("n")[0]
	var all sync.WaitGroup
	for range writers {
		all.Go(func() {
			for r, done := start, 0; done < each; {
				n, _ := strconv.Atoi(string(r.Data))
				next := strconv.Itoa(n + 1)
				outcomes, err := s.store.Commit(s.Context(), []durable.Write{{ID: "n", Revision: r.Revision, OldKey: string(r.Data), Key: next, Data: []byte(next)}})
				if err != nil {
					s.Error(err)
					return
				}
				r = outcomes[0].Record
				if outcomes[0].Applied {
					r.Data = []byte(next)
					done++
				}
			}
		})
	}
	all.Wait()
	want := strconv.Itoa(writers * each)
	equal(s, "counter", string(s.get("n")[0].Data), want)
	equal(s, "index", s.index(), []string{want})
}

func (s suite) watchWakes() {
	ctx, cancel := context.WithCancel(s.Context())
	defer cancel()
	var wakes atomic.Int64
	var returned atomic.Bool
	go func() {
		s.store.Watch(ctx, []string{"a/", "b/"}, func() { wakes.Add(1) })
		returned.Store(true)
	}()
	n := 0
	s.eventually("five wake-ups", func() bool { // more than any store's opening ones
		n++
		s.apply(create(strconv.Itoa(n), "b/"+strconv.Itoa(n)))
		return wakes.Load() >= 5
	})
	cancel()
	s.eventually("Watch to return", returned.Load)
}

func (s suite) endedContextIsAnError() {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, get := s.store.Get(ctx, []string{"a"})
	_, commit := s.store.Commit(ctx, []durable.Write{create("a", "a")})
	_, scan := s.store.Scan(ctx, "a", "b", 1)
	_, sessions := s.store.Sessions(ctx)
	for method, err := range map[string]error{"Get": get, "Commit": commit, "Scan": scan, "Sessions": sessions} {
		s.that(errors.Is(err, context.Canceled), "%s with an ended context: %v", method, err)
	}
}
