package timeout

import (
	"errors"
	"time"

	"github.com/resilient/resilient/internal/check"
)

// Settings are the timeout.* keys. Start from [DefaultSettings].
type Settings struct {
	// Enabled turns every limit on. While it is off, the function runs on the
	// caller's goroutine. Default true.
	Enabled bool
	// Limit bounds one attempt; see also [WithLimit]. Default 5s, and [AutoLimit] for
	// the HTTP and gRPC clients.
	Limit time.Duration
	// Total bounds all attempts and waits together; 0 means none. Default 0.
	Total time.Duration
	// Grace is how long to wait for a function that was cancelled before
	// leaving it behind. Default 10ms.
	Grace time.Duration
	// Inline runs the function on the caller's goroutine and always waits for
	// it. Fastest; for functions that honour their context. Default false.
	Inline bool
	// Idle bounds the silence of a command's stream while a read waits. Default
	// [AutoIdle].
	Idle time.Duration
	// FirstData takes the place of Idle until a stream's first data has come; 0
	// leaves that to Idle. Default 0.
	FirstData time.Duration
}

// AutoIdle lets [Settings.Idle] follow the kind of stream: 30s for a body of
// declared length, none for a gRPC stream or an upgraded connection, where
// silence is normal, and 5m for any other. An HTTP request's deadline, if it has
// one, is the limit instead.
const AutoIdle time.Duration = 0

// DefaultSettings returns the built-in settings.
func DefaultSettings() Settings {
	return Settings{Enabled: true, Limit: 5 * time.Second, Grace: 10 * time.Millisecond}
}

// Validate names each key whose value is not allowed.
func (s Settings) Validate() error {
	return errors.Join(
		check.OrAuto(s.Limit == AutoLimit, check.Positive("timeout.limit", s.Limit)),
		check.AtLeast("timeout.total", s.Total, 0),
		check.AtLeast("timeout.grace", s.Grace, 0),
		check.AtLeast("timeout.idle", s.Idle, 0),
		check.AtLeast("timeout.first_data", s.FirstData, 0),
	)
}
