package durable

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
)

// The store's id is a record, as a pause is. Its key begins with no kind's name.
const (
	storeRecordID  = "\x01store"
	storeRecordKey = "\x01store" + pausedSection
)

// StoreID returns a text that is the same for all queues that share q's store, and
// different for any other store. So a view of many processes can count each job
// once. The first call on a store writes the id into it.
func (q *Queue) StoreID(ctx context.Context) (string, error) {
	if id := q.storeID.Load(); id != nil {
		return *id, nil
	}
	if err := q.life.begin(ctx); err != nil {
		return "", err
	}
	defer q.life.chores.Done()
	record := struct {
		Format int    `json:"format"`
		Store  string `json:"store"`
	}{format, rand.Text()}
	stored, err := q.store.get(ctx, storeRecordID)
	if err == nil && stored.Revision == 0 {
		data, _ := json.Marshal(record) // a number and a text cannot fail
		var outcome Outcome
		outcome, err = q.store.commit(ctx, Write{ID: storeRecordID, Key: storeRecordKey, Data: data})
		stored = outcome.Record
		if outcome.Applied {
			stored.Data = data
		}
	}
	if err == nil {
		err = json.Unmarshal(stored.Data, &record)
	}
	if err != nil {
		return "", fmt.Errorf("the store's id: %w", err)
	}
	q.storeID.Store(&record.Store)
	return record.Store, nil
}
