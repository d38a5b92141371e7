package repeat

import (
	"encoding/json"
	"fmt"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/retrypolicy"
)

// checkpoint is what one attempt leaves for the next, in whichever process that runs.
type checkpoint struct {
	// UsedKeys counts the step's idempotency keys that have ended in a failure.
	UsedKeys int `json:"keys,omitempty"`
	// MayHaveSucceeded means that a request with the current key had no definite answer.
	MayHaveSucceeded bool `json:"unsure,omitempty"`
	// Notified holds the notifiers that are done with the message, each with its
	// permanent error or an empty text.
	Notified map[string]string `json:"notified,omitempty"`
	// Tried counts the failures of each notifier.
	Tried map[string]int `json:"tried,omitempty"`
}

func loadCheckpoint(info durable.Info) (c checkpoint, _ error) {
	if info.Checkpoint == "" {
		return c, nil
	}
	if err := json.Unmarshal([]byte(info.Checkpoint), &c); err != nil {
		return c, retrypolicy.Permanent(fmt.Errorf("the job's checkpoint is damaged: %w", err))
	}
	return c, nil
}

// attach returns err with c, to be stored with the attempt's outcome.
func (c checkpoint) attach(info durable.Info, err error) error {
	text, _ := json.Marshal(c) // nothing in it can fail
	return info.WithCheckpoint(err, string(text))
}
