package retrypolicy

import (
	"errors"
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
// multiply the load on a dependency. Give it to [Policy.Budget] or to a [Loop]. It is
// safe for concurrent use. The zero Budget allows every retry until it is configured.
type Budget struct {
	mu                    sync.Mutex
	epoch                 time.Time
	share                 float64
	floor                 int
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

// now returns the time since the budget was first used. The lock is held.
func (b *Budget) now() time.Duration {
	if b.epoch.IsZero() {
		b.epoch = time.Now()
	}
	return time.Since(b.epoch)
}

// Deposit counts a first attempt.
func (b *Budget) Deposit() {
	b.mu.Lock()
	b.deposits.Advance(b.now(), depositSpan)
	b.deposits.Add([1]int64{1})
	b.mu.Unlock()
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
	now := b.now()
	b.deposits.Advance(now, depositSpan)
	b.withdrawals.Advance(now, withdrawalSpan)
	allowed := b.share*float64(b.deposits.Sum()[0]) + float64(b.floor)
	return b.share > 0 && float64(b.withdrawals.Sum()[0]+1) > allowed
}
