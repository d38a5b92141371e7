// Package fault is a temporary shim for package chaos.
package fault

import "github.com/resilient/resilient/chaos"

type (
	Settings = chaos.Settings
	Fault    = chaos.Fault
)

func Draw(s Settings) Fault { return s.Draw() }
