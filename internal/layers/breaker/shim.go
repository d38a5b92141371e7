// Package breaker keeps the engine compiling until it uses package circuit itself.
package breaker

import (
	"context"
	"time"

	"github.com/resilient/resilient/circuit"
)

type (
	Settings = circuit.Settings
	Breaker  struct{ *circuit.Breaker }
	Ticket   struct{ circuit.Ticket }
	Options  struct {
		OnChange func(Change)
		Epoch    time.Time
	}
	Change struct {
		State   circuit.State
		Holding bool
		Reason  string
	}
)

func New(s Settings, o Options) *Breaker {
	b, _ := circuit.New(circuit.DefaultSettings(), circuit.Options{Epoch: o.Epoch, OnTransition: func(t circuit.Transition) {
		o.OnChange(Change{State: t.State, Reason: t.Reason})
	}})
	_ = b.Configure(s)
	return &Breaker{b}
}

func (b *Breaker) Admit(ctx context.Context, now, _ time.Duration) (Ticket, time.Duration, error) {
	t, err := b.Breaker.Admit(ctx, now)
	return Ticket{t}, now, err
}

func (b *Breaker) Allow() (Ticket, error) {
	t, err := b.Breaker.Allow()
	return Ticket{t}, err
}

func (b *Breaker) Probing() bool           { return !b.Healthy() }
func (b *Breaker) Alive()                  {}
func (t Ticket) Sent(time.Duration) Ticket { return t }
func (t Ticket) Opened() Ticket            { return t }
func (t Ticket) FirstData(took, now time.Duration) Ticket {
	return Ticket{t.Ticket.FirstData(took, now)}
}
