package operate

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/etcdconfig"
	"github.com/resilient/resilient/config/fileconfig"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
)

// settingsFile has defaults and five keys for each command. Those of two
// versions differ in the defaults and in every command.
func settingsFile(b *testing.B, n, version int) string {
	text := fmt.Appendf(nil, "defaults:\n  timeout: {limit: %ds}\ncommands:\n", 1+version)
	for i := range n {
		text = fmt.Appendf(text, `  %s:
    retry: {enabled: true, max_attempts: %d}
    circuit.failure_rate: 30%%
    bulkhead:
      limit: %d
      max_wait: 250ms
`, commandName(i), 2+version, 10+i+version)
	}
	path := filepath.Join(b.TempDir(), "settings.yaml")
	require.NoError(b, os.WriteFile(path, text, 0o600))
	return path
}

// BenchmarkReload reads, parses and applies a file, with a listener for the changes.
func BenchmarkReload(b *testing.B) {
	forSizes(b, func(b *testing.B, reg *command.Registry, n int) {
		paths, changes, loads := []string{settingsFile(b, n, 0), settingsFile(b, n, 1)}, 0, 0
		reg.Events().Observe(func(context.Context, events.Event) { changes++ }, events.SettingsChanged)
		for ; b.Loop(); loads++ {
			require.NoError(b, reg.Apply(config.FromFile, command.Must(fileconfig.Load(paths[loads%2]))))
		}
		require.Equal(b, loads*n, changes)
	})
}

func BenchmarkRefuseRunawayAliases(b *testing.B) {
	text := "x-0: &a0 {retry.enabled: true}\n"
	for i := 1; i < 30; i++ {
		text += fmt.Sprintf("x-%d: &a%[1]d {<<: [%s]}\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for b.Loop() {
		_, err := fileconfig.Parse("bomb", []byte(text+"defaults: *a29\n"))
		require.ErrorContains(b, err, "aliases")
	}
}

// BenchmarkEtcdEdit is the time from Set until each of 20 watchers has applied it.
func BenchmarkEtcdEdit(b *testing.B) {
	const fleet = 20
	c, applied := etcdconfig.Config{URL: etcdtest.Start(b, etcdtest.Options{}).URL()}, make(chan struct{}, fleet)
	for range fleet {
		reg := command.NewRegistry()
		emptyCommand(reg, "db", nil)
		reg.Events().Observe(func(context.Context, events.Event) { applied <- struct{}{} }, events.SettingsChanged)
		require.NoError(b, etcdconfig.Watch(b.Context(), reg, c))
	}
	editor := command.Must(etcdconfig.NewEditor(c))
	defer editor.Close()
	for limit := 1000; b.Loop(); limit++ {
		require.NoError(b, editor.Set(b.Context(), "db", map[string]string{"bulkhead.limit": strconv.Itoa(limit)}))
		for range fleet {
			<-applied
		}
	}
}

// BenchmarkTool runs the command-line tool from start to exit.
func BenchmarkTool(b *testing.B) {
	tool := filepath.Join(b.TempDir(), "resilient")
	build := exec.Command("go", "build", "-o", tool, "./cmd/resilient")
	build.Dir = "../.."
	out, err := build.CombinedOutput()
	require.NoError(b, err, "%s", out)
	for name, args := range map[string][]string{"version": {"--version"}, "check-1000": {"config", "check", settingsFile(b, 1000, 0)}} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, exec.Command(tool, args...).Run())
			}
		})
	}
}
