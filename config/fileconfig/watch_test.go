package fileconfig_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/fileconfig"
	"github.com/resilient/resilient/events"
)

// withLimit returns a file that gives the command "db" a bulkhead limit.
func withLimit(limit string) string {
	return "# Settings\ndefaults:\n  timeout.limit: 2s\ncommands:\n  db:\n    bulkhead.limit: " + limit + "\n"
}

// service is a registry that watches a real file, on a fake clock.
type service struct {
	*testing.T
	path             string
	reg              *command.Registry
	changed, refused *events.Subscription
}

func newService(t *testing.T) *service {
	s := &service{T: t, path: filepath.Join(t.TempDir(), "settings.yaml"), reg: command.NewRegistry()}
	require.NoError(t, s.reg.Declare("db", nil))
	s.refused = s.reg.Events().Subscribe(events.SettingsRejected)
	return s
}

func (s *service) watch(ctx context.Context) {
	require.NoError(s, fileconfig.Watch(ctx, s.reg, s.path))
	s.changed = s.reg.Events().Subscribe(events.SettingsChanged)
}

// watching runs test on a service whose file gives a limit of 100.
func watching(t *testing.T, test func(*service)) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		s.write(withLimit("100"))
		s.watch(t.Context())
		require.Equal(t, 100, s.limit())
		s.wait(10 * time.Millisecond)
		test(s)
	})
}

func (s *service) write(text string) { require.NoError(s, os.WriteFile(s.path, []byte(text), 0o600)) }

func (s *service) wait(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (s *service) limit() int { return command.Must(s.reg.Settings("db")).Bulkhead.Limit }

func (s *service) becomes(limit int) {
	s.Helper()
	s.wait(time.Second)
	require.Equal(s, limit, s.limit())
}

// refuses checks that nothing changes and one rejection says why.
func (s *service) refuses(why string) {
	s.Helper()
	s.wait(time.Second)
	require.Len(s, s.refused.C, 1)
	s.wait(5 * time.Second)
	err := (<-s.refused.C).Err
	assert.ErrorContains(s, err, s.path)
	assert.ErrorContains(s, err, why)
	assert.Empty(s, s.refused.C)
	assert.Empty(s, s.changed.C)
}

func TestFollowsEveryWayOfSaving(t *testing.T) {
	watching(t, func(s *service) {
		s.write(withLimit("101"))
		s.becomes(101)

		info := command.Must(os.Stat(s.path)) // as cp -p leaves it: the same size and time
		s.write(withLimit("102"))
		require.NoError(s, os.Chtimes(s.path, info.ModTime(), info.ModTime()))
		s.becomes(102)

		require.NoError(s, os.WriteFile(s.path+".tmp", []byte(withLimit("103")), 0o600))
		require.NoError(s, os.Rename(s.path+".tmp", s.path))
		s.becomes(103)

		require.NoError(s, os.Rename(s.path, s.path+"~"))
		s.wait(300 * time.Millisecond)
		s.write(strings.TrimSpace(withLimit("104")))
		s.becomes(104)

		s.write(strings.TrimSpace(withLimit("10"))) // the start of the last, from an editor that adds no line break
		s.becomes(10)
		assert.Empty(s, s.refused.C)
	})
}

func TestFollowsASymlinkSwap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		dir := filepath.Dir(s.path)
		project := func(limit string) {
			require.NoError(t, os.Mkdir(filepath.Join(dir, limit), 0o700))
			require.NoError(t, os.WriteFile(filepath.Join(dir, limit, "settings.yaml"), []byte(withLimit(limit)), 0o600))
			require.NoError(t, os.Symlink(limit, filepath.Join(dir, "..new")))
			require.NoError(t, os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")))
		}
		project("1")
		require.NoError(t, os.Symlink("..data/settings.yaml", s.path))
		s.watch(t.Context())
		project("2")
		require.NoError(t, os.RemoveAll(filepath.Join(dir, "1")))
		s.becomes(2)
	})
}

func TestAFileCaughtHalfWrittenOrEmptyChangesNothing(t *testing.T) {
	watching(t, func(s *service) {
		next := strings.Replace(withLimit("100"), "2s", "2000ms", 1)
		for cut := range len(next) {
			s.write(next[:cut])
			s.wait(490 * time.Millisecond)
			s.write(next)
			s.wait(time.Second + 7*time.Millisecond)
		}
		assert.Empty(s, s.changed.C)
		assert.Empty(s, s.refused.C)
	})
}

func TestAWriterThatStallsChangesNothingUntilItCloses(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says when a writer has closed a file")
	}
	watching(t, func(s *service) {
		f := command.Must(os.Create(s.path))
		half, rest, _ := strings.Cut(withLimit("250"), "commands:")
		command.Must(f.WriteString(half))
		s.refuses("not closed it")
		command.Must(f.WriteString("commands:" + rest))
		require.NoError(s, f.Close())
		s.becomes(250)
	})
}

// Linux reports a new modification time as a write, which no closing follows.
func TestSettingOnlyTheModificationTimeIsNoWrite(t *testing.T) {
	watching(t, func(s *service) {
		for i, after := range []time.Duration{0, 300 * time.Millisecond, 2 * time.Second} {
			s.write(withLimit(strconv.Itoa(101 + i)))
			s.wait(after)
			require.NoError(s, os.Chtimes(s.path, time.Time{}, time.Now()))
			s.becomes(101 + i)
			s.wait(time.Second)
		}
		assert.Empty(s, s.refused.C)
	})
}

func TestABadFileKeepsTheLastGoodSettingsAndTheNextGoodOneWorks(t *testing.T) {
	watching(t, func(s *service) {
		s.write(withLimit("lots"))
		s.refuses(`:6: db: bulkhead.limit: "lots" is not allowed`)
		s.write("")
		s.refuses("it is empty")
		s.write(strings.TrimSuffix(withLimit("100"), "00\n"))
		s.refuses(":6: the file breaks off")
		s.write(withLimit("7") + strings.Repeat("\n", 4<<20))
		s.refuses("larger than 4 MiB")
		require.NoError(s, os.Remove(s.path))
		s.refuses("no such file")
		require.NoError(s, os.Mkdir(s.path, 0o700))
		s.refuses("not a regular file")
		require.NoError(s, os.Remove(s.path))
		s.write(withLimit("1"))
		s.becomes(1)
	})
}

func TestAFileEmptiedOnPurposeUncoversTheLevelsBelow(t *testing.T) {
	for _, text := range []string{"{}", "# Settings\n", "commands:\n"} {
		watching(t, func(s *service) {
			s.write(text)
			s.wait(time.Second)
			assert.Equal(s, config.Default(), command.Must(s.reg.Settings("db")))
		})
	}
}

func TestADocumentThatTheRegistryRefusesIsReported(t *testing.T) {
	watching(t, func(s *service) {
		require.NoError(s, s.reg.Declare("half", func(s *config.Settings) { s.Retry.MaxAttempts /= 2 }))
		s.write("defaults: {retry.max_attempts: 1}\n")
		s.refuses(`command "half"`)
	})
}

func TestABadFileAtTheStartIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		assert.ErrorIs(t, fileconfig.Watch(context.Background(), s.reg, s.path), os.ErrNotExist)
		for _, text := range []string{"", withLimit("0"), "commands: {db"} {
			s.write(text)
			assert.ErrorContains(t, fileconfig.Watch(context.Background(), s.reg, s.path), s.path)
		}
		s.write(withLimit("5"))
		s.becomes(config.Default().Bulkhead.Limit)
	})
}

func TestSettingsStayWhenTheContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newService(t)
		ctx, cancel := context.WithCancel(context.Background())
		s.write(withLimit("5"))
		s.watch(ctx)
		cancel()
		s.write(withLimit("6"))
		s.becomes(5)
		assert.ErrorIs(t, fileconfig.Watch(ctx, s.reg, s.path), context.Canceled)
	})
}
