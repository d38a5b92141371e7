// Package eventbus is a temporary shim for package events.
package eventbus

import "github.com/resilient/resilient/events"

type Bus struct{ events.Bus }

func Of(b *events.Bus) *events.Bus { return b }

func (b *Bus) Public() *events.Bus { return &b.Bus }
