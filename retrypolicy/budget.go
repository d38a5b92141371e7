package retrypolicy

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

// NewBudget returns the budget that s.Budget and s.BudgetFloor describe.
func NewBudget(s Settings) (*Budget, error) {
	b := &Budget{epoch: time.Now()}
	if err := b.Configure(s); err != nil {
		return nil, err
	}
	return b, nil
}

// Configure changes the share and the floor, and keeps the counts.
func (b *Budget) Configure(s Settings) error {
	if err := s.Validate(); err != nil {
		return err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.share, b.floor = s.Budget, s.BudgetFloor
	return nil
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
	b.deposits.Advance(now, depositSpan)
	b.withdrawals.Advance(now, withdrawalSpan)
	allowed := b.share*float64(b.deposits.Sum()[0]) + float64(b.floor)
	if b.share > 0 && float64(b.withdrawals.Sum()[0]+1) > allowed {
		return false
	}
	b.withdrawals.Add([1]int64{1})
	return true
}
