package guard_test

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/resilient/resilient/internal/guard"
	"github.com/resilient/resilient/internal/testutil/quiet"
)

func boom() { panic("boom") }

// counted returns the number of lines in log, and the sum of their counts.
func counted(log *quiet.Log) (lines, sum int) {
	for _, match := range regexp.MustCompile(`count=(\d+)\n`).FindAllStringSubmatch(log.String(), -1) {
		n, _ := strconv.Atoi(match[1])
		lines, sum = lines+1, sum+n
	}
	return lines, sum
}

func TestAFloodOfPanicsTakesFewLinesWhoseCountsAddUp(t *testing.T) {
	for places, most := range map[int]int{1: 2, 500: 41} {
		log := quiet.Capture(t)
		synctest.Test(t, func(t *testing.T) {
			var g guard.Guard
			var callers sync.WaitGroup
			for range 4 {
				callers.Go(func() {
					for i := range 600 {
						g.Contain(fmt.Sprint("function ", i%places), boom)
						time.Sleep(50 * time.Millisecond)
					}
				})
			}
			callers.Wait()
			time.Sleep(time.Minute)
			lines, sum := counted(log)
			assert.Equal(t, 2400, sum)
			assert.LessOrEqual(t, lines, 3*most, "in three periods")
		})
	}
}

func TestAFloodInOnePlaceDoesNotHideAnother(t *testing.T) {
	log := quiet.Capture(t)
	synctest.Test(t, func(t *testing.T) {
		var g guard.Guard
		for range 100 {
			g.Contain("a fallback", boom)
		}
		g.Contain("an observer", boom)
		assert.Equal(t, 2, log.Panics())
		assert.Contains(t, log.String(), "guard_test.boom")
	})
}

func TestAGuardCanBeUsedInsideAndOutsideABubble(t *testing.T) {
	log := quiet.Capture(t)
	var g guard.Guard
	g.Contain("a function", boom)
	synctest.Test(t, func(*testing.T) {
		g.Contain("a function", boom)
		g.Contain("a function", boom)
	})
	g.Contain("a function", boom)
	assert.Equal(t, 3, log.Panics())
}

func TestAPanicIsLoggedShortAndWithoutSecrets(t *testing.T) {
	log := quiet.Capture(t)
	var g guard.Guard
	err := errors.New("dial postgres://app:hunter2@db/app: " + strings.Repeat("x", 1<<20) + ": refused")
	g.Run("a function", func() { panic(err) }, func(e *guard.PanicError) { assert.ErrorIs(t, e, err) })
	assert.Regexp(t, "dial postgres://db/app: x+ … x+: refused", log.String())
	assert.Less(t, len(log.String()), 10_000)
}

type brokenWriter struct{}

func (brokenWriter) Write([]byte) (int, error) { panic("no log") }

func TestDoneIsCalledThoughTheLoggerPanics(t *testing.T) {
	quiet.Capture(t)
	slog.SetDefault(slog.New(slog.NewTextHandler(brokenWriter{}, nil)))
	var g guard.Guard
	ended := make(chan *guard.PanicError)
	go g.Run("a function", runtime.Goexit, func(e *guard.PanicError) { ended <- e })
	assert.ErrorIs(t, <-ended, guard.ErrGoexit)
}
