package cli

import (
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
)

func TestURLInPlaceOfACommandIsNotEchoed(t *testing.T) {
	root, out := NewRoot(&cobra.Command{Use: "status"}), new(strings.Builder)
	root.SetErr(out)
	root.SetArgs([]string{"http://user:hunter2@127.0.0.1/?token=hunter2"})
	assert.Equal(t, 2, Execute(t.Context(), root))
	assert.Contains(t, out.String(), "unknown command")
	assert.NotContains(t, out.String(), "hunter2")
}
