package retrypolicy

import (
	"errors"

	"github.com/resilient/resilient/internal/layers/retry"
)

// Budget bounds the retries of many calls together, so that an outage does not
// multiply the load on a dependency. Give it to [Policy.Budget]. It is safe for
// concurrent use.
type Budget retry.Budget

// NewBudget returns the budget that s.Budget and s.BudgetFloor describe. It
// reads no other field. A share of 0 is an error, since it would bound nothing.
func NewBudget(s Settings) (*Budget, error) {
	if err := s.validateBudget(); err != nil {
		return nil, err
	}
	if s.Budget == 0 {
		return nil, errors.New("retry.budget: 0 would allow every retry: give a share above 0, such as 0.2")
	}
	return (*Budget)(retry.NewBudget(s.Budget, s.BudgetFloor)), nil
}

// Configure changes the share and the floor, and keeps the counts. A share of 0
// lifts the budget.
func (b *Budget) Configure(s Settings) error {
	if err := s.validateBudget(); err != nil {
		return err
	}
	(*retry.Budget)(b).Configure(s.Budget, s.BudgetFloor)
	return nil
}
