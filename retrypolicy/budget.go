package retrypolicy

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/resilient/resilient/internal/rolling"
)

// First attempts are remembered for at most 10s and retries for at least 10s,
// so the bound holds for any 10s, however they fall on the windows' steps.
const (
	depositSpan    = 10 * time.Second
	withdrawalSpan = depositSpan*10/9 + 10
)

// Once the window has busy first attempts, only one in each batch takes the lock and reads
// the clock. The others count as of the reading before them, and so never for too long.
const (
	busy  = 1024
	batch = 32
)

// Budget bounds the retries of many calls together, so that an outage does not
// multiply the load on a dependency. Give it to [Policy.Budget] or to a [Loop]. It is
// safe for concurrent use. The zero Budget allows every retry until it is configured.
type Budget struct {
	unused atomic.Int64 // of the batch; below 0 once it is used up

	mu                    sync.Mutex
	epoch                 time.Time
	share                 float64
	floor                 int
	batched               int64 // the size of the batch, or 0
	deposits, withdrawals rolling.Window[[1]int64]
}

// NewBudget returns the budget that s.Budget and s.BudgetFloor describe. It
// reads no other field. A share of 0 is an error, since it would bound nothing.
func NewBudget(s Settings) (*Budget, error) {
	b := new(Budget)
	if err := b.Configure(s); err != nil {
		return nil, err
	}
	if s.Budget == 0 {
		return nil, errors.New("retry.budget: 0 would allow every retry: give a share above 0, such as 0.2")
	}
	return b, nil
}

// Configure changes the share and the floor, and keeps the counts. A share of 0
// lifts the budget.
func (b *Budget) Configure(s Settings) error {
	if err := s.validateBudget(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.share, b.floor = s.Budget, s.BudgetFloor
	return nil
}

// catchUp ends the batch, and moves the deposits' window to now, which it returns. The lock is held.
func (b *Budget) catchUp() time.Duration {
	if b.epoch.IsZero() {
		b.epoch = time.Now()
	}
	b.deposits.Add([1]int64{b.batched - max(b.unused.Swap(0), 0)})
	b.batched = 0
	now := time.Since(b.epoch)
	b.deposits.Advance(now, depositSpan)
	return now
}

// Deposit counts a first attempt.
func (b *Budget) Deposit() {
	if b.unused.Add(-1) >= 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.catchUp()
	b.deposits.Add([1]int64{1})
	if b.deposits.Sum()[0] >= busy {
		b.batched = batch
		b.unused.Store(batch)
	}
}

// Withdraw takes one retry, or reports that the budget is spent.
func (b *Budget) Withdraw() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spent() {
		return false
	}
	b.withdrawals.Add([1]int64{1})
	return true
}

// Spent reports whether Withdraw would refuse now.
func (b *Budget) Spent() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spent()
}

func (b *Budget) spent() bool {
	b.withdrawals.Advance(b.catchUp(), withdrawalSpan)
	allowed := b.share*float64(b.deposits.Sum()[0]) + float64(b.floor)
	return b.share > 0 && float64(b.withdrawals.Sum()[0]+1) > allowed
}
