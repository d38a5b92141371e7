package fleet

import (
	"context"
	"crypto/rand"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const maxReceipts = 100

// receipt has what it takes to undo a change. It stays on the server, since those
// of a hundred processes would not fit in a request.
type receipt struct {
	id     string
	scope  config.Scope
	undos  map[string]step // by process
	stored bool
	writes []write // to the stored document
}

// receipts has those of the latest changes, oldest first.
type receipts struct {
	mu  sync.Mutex
	all []*receipt
}

// add keeps r, and returns what the client needs to name it.
func (rs *receipts) add(e edit, scope config.Scope, r *receipt) *adminapi.Receipt {
	r.id, r.scope = rand.Text(), scope
	rs.mu.Lock()
	defer rs.mu.Unlock()
	rs.all = append(rs.all[max(len(rs.all)+1-maxReceipts, 0):], r)
	return &adminapi.Receipt{ID: r.id, Receipt: config.Receipt{Scope: scope, Keys: e.named(), Everywhere: e.Everywhere}}
}

// named returns the keys that the edit names, which for an unset of all is none.
func (e edit) named() []string {
	return slices.Concat([]string{}, e.keys, slices.Sorted(maps.Keys(e.values)))
}

func (rs *receipts) find(id string) *receipt {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	if i := slices.IndexFunc(rs.all, func(r *receipt) bool { return r.id == id }); i >= 0 {
		return rs.all[i]
	}
	return nil
}

// replaced returns the value that a stored one took the place of, if that is known.
func (rs *receipts) replaced(section, key, value string) string {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for _, r := range slices.Backward(rs.all) {
		for _, w := range r.writes {
			if w.section == section && w.key == key && w.after == value {
				return w.before
			}
		}
	}
	return ""
}

// Undo takes a change back in the store, and in each process that it reached.
// Where a later change has come between, that stays, and the process is missed.
func (f *Fleet) Undo(ctx context.Context, named adminapi.Receipt) (adminapi.Settings, error) {
	r := f.receipts.find(named.ID)
	if r == nil {
		return adminapi.Settings{}, adminapi.Refuse(http.StatusConflict,
			"the receipt is not known: the dashboard has restarted, or made %d changes since; set or unset the keys instead", maxReceipts)
	}
	if r.stored {
		return f.undoStored(ctx, r)
	}
	outcomes := f.change(ctx, r.scope, f.changeWait(), r.undo)
	outcomes.all = slices.DeleteFunc(outcomes.all, func(a answer[outcome]) bool { return r.undos[a.name] == nil })
	if len(outcomes.all) == 0 {
		return adminapi.Settings{}, adminapi.Refuse(http.StatusConflict, "every process that had the change has left the fleet")
	}
	after, err := conclude(outcomes)
	if err == nil {
		f.showStored(&after, f.peek(ctx))
	}
	return after, err
}

// undo is the step that takes back the overrides that the change made or removed.
func (r *receipt) undo(ctx context.Context, p *process, now adminapi.Settings) (outcome, error) {
	if undo := r.undos[p.name]; undo != nil {
		return undo(ctx, p, now)
	}
	return outcome{settings: now}, nil
}
