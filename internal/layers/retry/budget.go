package retry

import (
	"sync"
	"time"

	"github.com/resilient/resilient/internal/rolling"
)

// First attempts are remembered for at most 10s and retries for at least 10s,
// so the bound holds for any 10s, however they fall on the windows' steps.
const (
	depositSpan    = 10 * time.Second
	withdrawalSpan = depositSpan*10/9 + 10
)

// Budget bounds the retries of many calls together, so that an outage does not
// multiply the load on a dependency. It is safe for concurrent use.
type Budget struct {
	epoch time.Time

	mu                    sync.Mutex
	share                 float64
	floor                 int
	deposits, withdrawals rolling.Window[[1]int64]
}

// NewBudget returns a budget that allows a share of the first attempts to be
// retried, and floor retries more. A share of 0 allows every retry.
func NewBudget(share float64, floor int) *Budget {
	return &Budget{epoch: time.Now(), share: share, floor: floor}
}

// Configure changes the share and the floor, and keeps the counts.
func (b *Budget) Configure(share float64, floor int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.share, b.floor = share, floor
}

// Deposit counts a first attempt.
func (b *Budget) Deposit() {
	now := time.Since(b.epoch)
	b.mu.Lock()
	b.deposits.Advance(now, depositSpan)
	b.deposits.Add([1]int64{1})
	b.mu.Unlock()
}

// Withdraw takes one retry, or reports that the budget is spent.
func (b *Budget) Withdraw() bool {
	now := time.Since(b.epoch)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.spentAt(now) {
		return false
	}
	b.withdrawals.Add([1]int64{1})
	return true
}

// Spent reports whether Withdraw would refuse now.
func (b *Budget) Spent() bool {
	now := time.Since(b.epoch)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.spentAt(now)
}

func (b *Budget) spentAt(now time.Duration) bool {
	b.deposits.Advance(now, depositSpan)
	b.withdrawals.Advance(now, withdrawalSpan)
	allowed := b.share*float64(b.deposits.Sum()[0]) + float64(b.floor)
	return b.share > 0 && float64(b.withdrawals.Sum()[0]+1) > allowed
}
