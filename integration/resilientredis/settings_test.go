package resilientredis_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config/fleetconfig"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/testutil/redistest"
	"github.com/resilient/resilient/internal/testutil/tcpproxy"
)

const (
	settingsKey  = "resilient:settings"
	sevenSeconds = "commands: {mail: {timeout.limit: 7s}} # by hand"
)

func watch(t *testing.T, url string) *command.Registry {
	reg := command.NewRegistry()
	require.NoError(t, reg.Declare("mail", nil))
	require.NoError(t, connect(t, url).WatchSettings(t.Context(), reg))
	return reg
}

func limitOf(reg *command.Registry) time.Duration {
	return command.Must(reg.Settings("mail")).Timeout.Limit
}

func awaitLimit(t *testing.T, reg *command.Registry, want time.Duration) {
	t.Helper()
	eventually(t, func(c *assert.CollectT) { assert.Equal(c, want, limitOf(reg)) })
}

func changeReachesEveryProcess(t *testing.T, url string) {
	a, b, editor := watch(t, url), watch(t, url), connect(t, url).Editor()
	usual := limitOf(a)
	require.NoError(t, editor.Set(t.Context(), "mail", map[string]string{"timeout.limit": "7s"}))
	awaitLimit(t, a, 7*time.Second)
	awaitLimit(t, b, 7*time.Second)
	require.NoError(t, editor.Unset(t.Context(), "mail"))
	awaitLimit(t, b, usual)
}

func TestConcurrentEditsLoseNothing(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL
	var wg sync.WaitGroup
	for i := range 20 {
		editor := connect(t, url).Editor()
		wg.Go(func() {
			assert.NoError(t, editor.Set(t.Context(), fmt.Sprint("c", i), map[string]string{"retry.enabled": "on"}))
		})
	}
	wg.Wait()
	doc, err := connect(t, url).Editor().Get(t.Context())
	require.NoError(t, err)
	assert.Len(t, doc.Commands, 20)
}

func TestLostDocumentIsKeptAndWrittenBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("SET", settingsKey, sevenSeconds)
	reg := watch(t, server.URL)
	seen := record(reg, events.SettingsRejected, events.SettingsChanged)
	for _, lose := range []func(){func() { server.Do("FLUSHALL") }, server.Restart} {
		lose()
		server.Await("by hand", "GET", settingsKey)
		assert.Equal(t, 7*time.Second, limitOf(watch(t, server.URL)), "in a process that starts afterwards")
	}
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, seen(), "was written back") })

	server.Do("FLUSHALL")
	require.NoError(t, connect(t, server.URL).Editor().Set(t.Context(), "other", map[string]string{"retry.enabled": "on"}))
	assert.Regexp(t, "(?s)mail.*7s.*other", server.Do("GET", settingsKey), "an edit just after the loss")
	assert.NotContains(t, seen(), "SettingsChanged")
}

func TestReaderThatCannotWriteBackKeepsItsSettings(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "user reader on >secret ~* +get")
	server.Do("SET", settingsKey, sevenSeconds)
	reg := watch(t, "redis://reader:secret@"+server.Addr)
	seen := record(reg, events.SettingsRejected)
	server.Do("FLUSHALL")
	eventually(t, func(c *assert.CollectT) { assert.Regexp(c, "could not be written back.*lacks a right", seen()) })
	server.Do("CONFIG", "RESETSTAT")
	server.Await(`cmdstat_get:calls=([2-9]|\d\d)`, "INFO", "commandstats")
	assert.Equal(t, 7*time.Second, limitOf(reg))
	assert.Equal(t, 1, strings.Count(seen(), "\n"), "it is said once")
}

func TestBrokenDocumentOrOutageKeepsTheLastGoodSettings(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	server.Do("SET", settingsKey, sevenSeconds)
	reg, fleet := watch(t, server.URL), connect(t, server.URL)
	seen := record(reg, events.SettingsRejected)

	server.Do("SET", settingsKey, "defaults: {timeout.limit: soon}")
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, seen(), "Redis key resilient:settings:1") })
	assert.ErrorContains(t, fleet.WatchSettings(t.Context(), command.NewRegistry()), "timeout.limit")
	assert.ErrorContains(t, fleet.Editor().Unset(t.Context(), "mail"), "broken")

	server.Kill()
	eventually(t, func(c *assert.CollectT) { assert.Contains(c, seen(), "cannot be read") })
	assert.Equal(t, 7*time.Second, limitOf(reg))
	server.Restart()
	server.Await("by hand", "GET", settingsKey)
}

func TestReplicaCanBeWatchedButNotEdited(t *testing.T) {
	t.Parallel()
	primary := redistest.Start(t)
	primary.Do("SET", settingsKey, sevenSeconds)
	replica := primary.StartReplica()
	assert.Equal(t, 7*time.Second, limitOf(watch(t, replica.URL)))
	assert.ErrorContains(t, connect(t, replica.URL).Editor().Unset(t.Context(), "mail"), "read-only replica")
}

func TestWatchStartsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	proxy := tcpproxy.Start(t, server.Addr)
	for url, outage := range map[string]struct{ begin, end func() }{
		server.URL: {server.Kill, server.Restart},
		"redis://" + proxy.Addr + "?read_timeout=200ms": {proxy.Blackhole, proxy.Restore},
	} {
		reg := command.NewRegistry()
		require.NoError(t, reg.Declare("mail", nil))
		seen := record(reg, events.SettingsRejected)
		outage.begin()
		require.NoError(t, connect(t, url).WatchSettings(t.Context(), reg))
		assert.Contains(t, seen(), "cannot be read")
		outage.end()
		server.Do("SET", settingsKey, sevenSeconds)
		awaitLimit(t, reg, 7*time.Second)
		assert.Equal(t, 1, strings.Count(seen(), "\n"), "it is said once")
	}
	assert.ErrorContains(t, connect(t, "redis://nobody:wrong@"+server.Addr).WatchSettings(t.Context(), command.NewRegistry()), "password is wrong")
}

func TestListOfChangesIsKeptBesideTheDocument(t *testing.T) {
	server := redistest.Start(t)
	editor := connect(t, server.URL).Editor().(*fleetconfig.Editor)
	assert.Nil(t, command.Must(editor.Changes(t.Context())))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			assert.NoError(t, editor.UpdateChanges(t.Context(), func(list []byte) ([]byte, error) { return append(list, 'x'), nil }))
		})
	}
	wg.Wait()
	assert.Equal(t, "xxxxxxxx", string(command.Must(editor.Changes(t.Context()))))
	assert.Equal(t, settingsKey+":changes", server.Do("KEYS", "*"))
}
