package durable

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/resilient/resilient/internal/lossless"
)

const maxDepth = 10_000 // of encoding/json

// encode turns an input or a result into what is stored.
func encode[T any](what string, codec lossless.Codec[T], v T) (json.RawMessage, error) {
	data, err := codec.Encode(v)
	if err != nil {
		return nil, err
	}
	if len(data) > MaxPayload {
		return nil, fmt.Errorf("%w: the %s is %d bytes as JSON, and the limit is 256 KiB: store it elsewhere and pass a reference", ErrTooLarge, what, len(data))
	}
	// The decoder has a limit that the encoder lacks, and a record adds a level.
	if len(data) >= 2*maxDepth && !json.Valid(slices.Concat([]byte("["), data, []byte("]"))) {
		return nil, fmt.Errorf("%w: the %s is nested %d levels deep or more", ErrTooLarge, what, maxDepth)
	}
	return data, nil
}
