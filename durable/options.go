package durable

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Options configure a [Queue]. A zero field takes its default.
type Options struct {
	// Lease is how long a silent process keeps its jobs. etcd rounds it up to whole
	// seconds, and to 2s. At least 100ms; default 10s.
	Lease time.Duration
	// Concurrency bounds the handlers that run at once, for Do and Run together.
	// A Do inside a handler may borrow that handler's place. Default 256.
	Concurrency int
	// Grace is how long a handler has to return after its context has ended. Then
	// it is left behind, and counts only against [Spec.Concurrency]. Default 1s.
	Grace time.Duration
	// ShutdownTimeout is how long running attempts may go on after the context of Run
	// has ended or Close was called. Then they are canceled, and count. A Run and a
	// Close that follows it share this time. The default of 20s lets a shutdown end
	// within the 30s that Kubernetes allows.
	ShutdownTimeout time.Duration
	// MaxCrashes sets a job aside when its process has died during this many of
	// its attempts in a row. Default 4.
	MaxCrashes int
	// KeepFor is how long a finished job, and so its id, is remembered. Default 7 days.
	KeepFor time.Duration
	// KeepCount is how many finished jobs of each kind are remembered. Default 100,000.
	KeepCount int
	// Logger gets the problems that are not returned to any caller. Default: slog's.
	Logger *slog.Logger
}

func (o *Options) setDefaults() {
	o.Lease = cmp.Or(o.Lease, 10*time.Second)
	o.Concurrency = cmp.Or(o.Concurrency, 256)
	o.Grace = cmp.Or(o.Grace, time.Second)
	o.ShutdownTimeout = cmp.Or(o.ShutdownTimeout, 20*time.Second)
	o.MaxCrashes = cmp.Or(o.MaxCrashes, 4)
	o.KeepFor = cmp.Or(o.KeepFor, 7*24*time.Hour)
	o.KeepCount = cmp.Or(o.KeepCount, 100_000)
}

func (o *Options) validate() error {
	return errors.Join(
		check.AtLeast("Lease", o.Lease, 100*time.Millisecond),
		check.AtLeast("Concurrency", o.Concurrency, 1),
		check.Positive("Grace", o.Grace),
		check.Positive("ShutdownTimeout", o.ShutdownTimeout),
		check.AtLeast("MaxCrashes", o.MaxCrashes, 1),
		check.Positive("KeepFor", o.KeepFor),
		check.AtLeast("KeepCount", o.KeepCount, 1),
	)
}
