// Package retry is a temporary shim for package retrypolicy.
package retry

import "github.com/resilient/resilient/retrypolicy"

type (
	Settings       = retrypolicy.Settings
	Rules          = retrypolicy.Rules
	Loop           = retrypolicy.Loop
	Verdict        = retrypolicy.Verdict
	Budget         struct{ retrypolicy.Budget }
	Failure[T any] = retrypolicy.Failure[T]
	Policy[T any]  retrypolicy.Policy[T]
)

const (
	Retry         = retrypolicy.Retry
	NotRetryable  = retrypolicy.NotRetryable
	OutOfAttempts = retrypolicy.OutOfAttempts
	OutOfTime     = retrypolicy.OutOfTime
	WaitTooLong   = retrypolicy.WaitTooLong
	OutOfBudget   = retrypolicy.OutOfBudget
	Again         = retrypolicy.Again
	Unsent        = retrypolicy.Unsent
	Elsewhere     = retrypolicy.Elsewhere
)

var (
	Permanent   = retrypolicy.Permanent
	IsPermanent = retrypolicy.IsPermanent
	After       = retrypolicy.After
	AskedWait   = retrypolicy.AskedWait
)

func NewBudget(share float64, floor int) *Budget {
	b := new(Budget)
	b.Configure(share, floor)
	return b
}

type Spec[T any] struct {
	*retrypolicy.Policy[T]
	Rules   Rules
	Default *T
	Err     error
}

func (p *Policy[T]) Spec() *Spec[T] {
	q := (*retrypolicy.Policy[T])(p)
	s := &Spec[T]{Policy: q, Rules: q.Rules(), Err: q.Err()}
	if v, ok := q.DefaultResult(); ok {
		s.Default = &v
	}
	return s
}

func (b *Budget) Configure(share float64, floor int) {
	_ = b.Budget.Configure(Settings{Budget: share, BudgetFloor: floor})
}
