package durable

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/resilient/resilient/internal/lossless"
	"github.com/resilient/resilient/internal/testutil/seeded"
)

// The jobs are drawn by their type, so a field that marshal leaves out fails this.
func TestRecordIsWrittenAsEncodingJSONWouldWriteIt(t *testing.T) {
	payloads := rapid.SampledFrom([]json.RawMessage{nil, []byte(`{}`), []byte(`"{"`), []byte(`[1,{"a":"<é>"}]`), []byte(`9007199254740993`)})
	seeded.Check(t, func(t *rapid.T) {
		s := rapid.Make[storedJob]().Draw(t, "job")
		s.Input, s.Result = payloads.Draw(t, "input"), payloads.Draw(t, "result")
		s.Trace = string(rapid.SliceOf(rapid.Byte()).Draw(t, "any bytes"))
		want, err := lossless.Marshal(&s)
		require.NoError(t, err)
		require.Equal(t, string(want), string(s.marshal()))
	})
}
