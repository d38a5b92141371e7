package resilientslog_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/resilientslog"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

type line struct {
	Msg, Level, Command, Group, Error, Reason string
	Count                                     int
	Overflow                                  int                       `json:"call_failed"`
	Limit                                     struct{ From, To string } `json:"timeout.limit"`
}

// service is a registry whose log is kept.
type service struct {
	*testing.T
	reg   *command.Registry
	stop  func()
	level slog.LevelVar
	crash atomic.Bool // at the next write
	mu    sync.Mutex
	lines []line
}

func (s *service) Write(p []byte) (int, error) {
	if s.crash.Swap(false) {
		panic("on purpose")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lines = append(s.lines, line{})
	return len(p), json.Unmarshal(p, &s.lines[len(s.lines)-1])
}

func logging(t *testing.T, test func(*service)) {
	synctest.Test(t, func(t *testing.T) {
		s := &service{T: t, reg: command.NewRegistry()}
		s.stop = resilientslog.Attach(s.reg, slog.New(slog.NewJSONHandler(s, &slog.HandlerOptions{Level: &s.level})))
		defer s.stop()
		test(s)
	})
}

// take returns what has been logged since it was last called.
func (s *service) take() (lines []line) {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	lines, s.lines = s.lines, nil
	return lines
}

func (s *service) fail(name string) {
	_ = s.reg.Do(s.Context(), name, func(context.Context) error { return errors.New("down") })
}

func failures(lines []line) (n int) {
	for _, l := range lines {
		n += l.Overflow
		if l.Msg == "resilient: call failed" {
			n += l.Count
		}
	}
	return n
}

func TestAHealthyServiceLogsNothing(t *testing.T) {
	logging(t, func(s *service) {
		s.level.Set(slog.LevelDebug)
		cancelled, cancel := context.WithCancel(s.Context())
		cancel()
		for _, ctx := range []context.Context{s.Context(), cancelled} {
			_ = s.reg.Do(ctx, "db", func(context.Context) error { return nil })
		}
		time.Sleep(time.Minute)
		assert.Empty(s, s.take())
	})
}

func TestAnOutageIsToldAtOnceAndThenCounted(t *testing.T) {
	logging(t, func(s *service) {
		s.fail("db")
		assert.Equal(s, []line{{Msg: "resilient: call failed", Level: "ERROR", Command: "db", Error: "down", Count: 1}}, s.take())
		for range 6000 {
			time.Sleep(10 * time.Millisecond)
			s.fail("db")
		}
		time.Sleep(time.Minute)
		lines := s.take()
		assert.Equal(s, 6000, failures(lines))
		assert.LessOrEqual(s, len(lines), 22)
		assert.True(s, slices.ContainsFunc(lines[len(lines)-3:], func(l line) bool { return l.Error == "down" }), "the probes")
		assert.Equal(s, line{Msg: "resilient: circuit opened", Level: "ERROR", Group: "db", Count: 1,
			Reason: "opened after 20 failures in a row; no call has succeeded yet"}, lines[0])

		s.fail("db")
		assert.Equal(s, 1, failures(s.take()), "after a quiet time it is news again")
	})
}

func TestAThousandFailingCommandsCannotFloodOrHideAChange(t *testing.T) {
	logging(t, func(s *service) {
		var wg sync.WaitGroup
		for range 3 {
			wg.Go(func() {
				for i := range 1000 {
					s.fail(fmt.Sprint("c", i))
				}
			})
		}
		wg.Wait()
		require.NoError(s, s.reg.Set("c999", map[string]string{"timeout.limit": "1s"}))
		time.Sleep(10 * time.Second)
		lines := s.take()
		assert.LessOrEqual(s, len(lines), 42)
		assert.Equal(s, 3000, failures(lines))
		assert.True(s, slices.ContainsFunc(lines, func(l line) bool { return l.Command == "c999" && l.Limit.From == "5s" && l.Limit.To == "1s" }))

		s.fail("late")
		assert.Equal(s, "late", s.take()[0].Command, "the room is shared out anew")
	})
}

func TestTheLastLineAboutACircuitIsItsState(t *testing.T) {
	logging(t, func(s *service) {
		for range 3 {
			for range 20 {
				s.fail("db")
			}
			require.NoError(s, s.reg.ResetCircuit("db"))
		}
		for range 20 {
			s.fail("db")
		}
		s.stop()
		var told []string
		for _, l := range s.take() {
			if l.Group != "" {
				told = append(told, fmt.Sprint(l.Msg[len("resilient: circuit "):], l.Count))
			}
		}
		assert.Equal(s, []string{"opened1", "closed1", "closed2", "opened3"}, told)

		s.fail("other")
		time.Sleep(time.Minute)
		assert.Empty(s, s.take())
	})
}

func TestEachChangeAndRejectionIsLoggedIfItsLevelIsOn(t *testing.T) {
	logging(t, func(s *service) {
		require.NoError(s, s.reg.Declare("db", nil))
		set := func(limits ...string) []line {
			for _, limit := range limits {
				_ = s.reg.Set("db", map[string]string{"timeout.limit": limit})
			}
			return s.take()
		}
		assert.Len(s, set("1s", "2s", "soon", "later"), 4)
		s.level.Set(slog.LevelWarn)
		lines := set("3s", "never")
		require.Len(s, lines, 1)
		assert.Contains(s, lines[0].Error, `"never" is not allowed`)
	})
}

func TestAHandlerThatPanicsDoesNotEndTheProcess(t *testing.T) {
	log := quiet.Capture(t)
	logging(t, func(s *service) {
		s.fail("db")
		s.fail("db")
		s.crash.Store(true)
		s.take()
		time.Sleep(time.Minute)
		s.fail("db")
		assert.Len(s, s.take(), 1)
		assert.Equal(s, 1, log.Panics())
	})
}

func TestTheReasonOfAnEventIsLogged(t *testing.T) {
	logging(t, func(s *service) {
		s.reg.Events().Publish(s.Context(), events.Event{Kind: events.CircuitOpened, Command: "db", Reason: "17 failures in a row"})
		assert.Equal(s, []line{{Msg: "resilient: circuit opened", Level: "ERROR", Group: "db", Reason: "17 failures in a row", Count: 1}}, s.take())
	})
}
