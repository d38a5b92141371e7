package admin_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

func (f *fixture) feed(query string) (lines []string) {
	for _, e := range get[adminapi.Feed](f, "feed?"+query).Events {
		lines = append(lines, fmt.Sprint(e.Command, " ", e.Kind, " +", e.Repeats))
	}
	return lines
}

func TestFeedFoldsFailedProbes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		c := f.add(spec{Name: "db.read", Group: "db", Settings: func(s *config.Settings) { s.Circuit.FailureRate = 0.5 }})
		f.add(spec{Name: "other"})
		call(c, 20, errDown)
		for range 300 {
			pass(6 * time.Second)
			call(c, 1, errDown)
		}
		assert.Equal(t, []string{"db CircuitOpened +300"}, f.feed(""))
		pass(10 * time.Second)
		assert.Equal(t, []string{"db CircuitHalfOpened +0", "db CircuitOpened +300"}, f.feed(""))
		call(c, 1, nil)
		pass(3 * time.Minute)
		call(c, 20, errDown)
		assert.Equal(t, []string{"db CircuitOpened +0", "db CircuitClosed +0", "db CircuitOpened +300"}, f.feed("name=db.read"))
		assert.Len(t, f.feed("limit=1"), 2, "the opening that lasts is not counted")
		assert.Empty(t, f.feed("name=other"))
	})
}

func TestFeedKeepsTheCauseThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var all []*cmd
		for i := range 300 {
			all = append(all, f.add(spec{Name: fmt.Sprint("c", i)}))
		}
		f.post("set", `{"name": "*", "values": {"circuit.min_calls": "1"}}`)
		for _, c := range all {
			call(c, 1, errDown)
		}
		feed := f.feed("")
		require.Len(t, feed, 201)
		assert.Equal(t, "c299 CircuitOpened +0", feed[0])
		assert.Contains(t, feed[200], "SettingsChanged +299")
		assert.Equal(t, feed[200:], f.feed("name=c7"))
	})
}

func TestFeedKeepsTheStartOfAnOutageWhileHostsFlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, began := newFixture(t), time.Now()
		f.add(spec{Name: "payments"})
		f.add(spec{Name: "hosts"})
		tell := func(name, partition string, kinds ...events.Kind) {
			for _, kind := range kinds {
				f.reg.Events().Publish(t.Context(), events.Event{Kind: kind, Command: name, Partition: partition, Time: time.Now()})
			}
		}
		tell("payments", "", events.CircuitOpened)
		for i := range 660 {
			pass(time.Second)
			tell("hosts", "flapping", events.CircuitOpened, events.CircuitHalfOpened, events.CircuitClosed)
			tell("payments", "", events.CircuitHalfOpened, events.CircuitOpened)
			if i == 99 {
				assert.Len(t, f.feed("name=hosts"), 2, "an opening and a closing")
				assert.Equal(t, 99, get[adminapi.Feed](f, "feed?name=hosts").Events[1].Flaps)
			} else if i > 99 {
				tell("hosts", fmt.Sprint("once", i), events.CircuitOpened, events.CircuitClosed)
				tell("hosts", fmt.Sprint("gone", i), events.CircuitOpened)
			}
		}
		all := get[adminapi.Feed](f, "feed?limit=5").Events
		outage := all[len(all)-1]
		assert.Equal(t, []any{"payments", true, 660}, []any{outage.Command, outage.Ongoing, outage.Repeats})
		assert.True(t, outage.Time.Equal(began))

		tell("hosts", "gone100", events.CircuitHalfOpened, events.CircuitOpened)
		assert.True(t, get[adminapi.Feed](f, "feed").Events[0].Continued, "its real start has been dropped")
		pass(11 * time.Minute)
		assert.Len(t, f.feed("limit=0"), 1, "silent partitions are given up")
	})
}

func TestStreamSendsWhatWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		read, write, other := f.add(spec{Name: "db.read", Group: "db"}), f.add(spec{Name: "db.write", Group: "db"}), f.add(spec{Name: "other"})
		require.NoError(t, f.reg.Set("db", map[string]string{"circuit.failure_rate": "0.5"}))
		client := f.serve(&http.Server{})
		changes, mine := f.listen(client, ""), f.listen(client, "name=db.read&kind=callfailed&kind=CircuitOpened")
		group := f.listen(client, "name=db&kind=all")

		call(other, 1, errDown)
		call(write, 1, nil)
		call(read, 1, errDown)
		call(write, 19, errDown)

		assert.Equal(t, "CircuitOpened", changes.next().Kind)
		e := mine.next()
		assert.Equal(t, []string{"CallFailed", "db.read", errDown.Error()}, []string{e.Kind, e.Command, e.Error})
		assert.Equal(t, "db", mine.next().Command)
		assert.Equal(t, "db.write", group.next().Command)
		assert.Equal(t, "db.read", group.next().Command)
	})
}

func TestQuietStreamOutlivesTheServersTimeouts(t *testing.T) {
	for name, choose := range map[string]func(*http.Protocols, bool){"HTTP/1": (*http.Protocols).SetHTTP1, "HTTP/2": (*http.Protocols).SetUnencryptedHTTP2} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f, server := newFixture(t), &http.Server{ReadTimeout: time.Second, WriteTimeout: time.Second, Protocols: new(http.Protocols)}
				choose(server.Protocols, true)
				s, began := f.listen(f.serve(server), ""), time.Now()
				for range 6 {
					assert.Equal(t, adminapi.Heartbeat, s.next().Kind)
				}
				assert.Equal(t, time.Minute, time.Since(began))
			})
		})
	}
}

func TestSlowReaderLosesEventsAndIsTold(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		s, began := f.listen(f.serve(&http.Server{}), "kind=CallSucceeded"), time.Now()
		call(f.add(spec{Name: "a"}), 5000, nil)
		assert.Zero(t, time.Since(began), "no call waited for the reader")
		var received, dropped uint64
		for e := (adminapi.Event{}); e.Kind != adminapi.Heartbeat; received++ {
			e = s.next()
			dropped += e.Dropped
		}
		assert.Positive(t, dropped)
		assert.Equal(t, uint64(5000), received-1+dropped)
	})
}

func TestStreamsAreBoundedAndStalledOnesAreDropped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		client := f.serve(&http.Server{})
		first := f.listen(client, "kind=all")
		for range 15 {
			f.listen(client, "kind=all")
		}
		assert.Contains(t, decode[adminapi.Problem](f, f.do(http.MethodGet, "api/v1/events", ""), http.StatusServiceUnavailable).Error, "16 event streams")
		require.NoError(t, first.Close())
		synctest.Wait()
		f.listen(client, "kind=all")

		pass(time.Minute) // and nobody reads
		assert.False(t, f.reg.Events().Wants(events.CallSucceeded))
		f.listen(client, "")
	})
}

func TestEndingTheContextLeavesNothingBehind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		s := f.listen(f.serve(&http.Server{}), "kind=all")
		f.stop()
		assert.ErrorIs(t, s.decoder.Decode(new(adminapi.Event)), io.EOF)
		synctest.Wait()
		for kind := range events.NumKinds {
			assert.False(t, f.reg.Events().Wants(kind), kind)
		}
		assert.Equal(t, http.StatusServiceUnavailable, f.do(http.MethodGet, "api/v1/status", "").Code)
	})
}

func TestStalledRefreshBlocksNoCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		var c *cmd
		for i := range 200 {
			c = f.add(spec{Name: fmt.Sprint("c", i), Partition: func(context.Context, error) string { return "p" }})
		}
		response, err := f.serve(&http.Server{}).Get("http://localhost/api/v1/status?history=true")
		require.NoError(t, err)
		defer response.Body.Close()
		synctest.Wait() // the handler is stuck in its write

		call(c, 20, errDown)
		require.NoError(t, f.reg.Set("*", map[string]string{"retry.enabled": "on"}))
		pass(5 * time.Second)
		assert.Equal(t, []uint32{20}, f.detail("c199").History.Failed)
	})
}

func TestStreamBehindAWriterThatCannotFlushSaysSo(t *testing.T) {
	f, w := newFixture(t), httptest.NewRecorder()
	f.handler.ServeHTTP(struct{ http.ResponseWriter }{w}, httptest.NewRequest(http.MethodGet, "/api/v1/events", nil))
	assert.Contains(t, decode[adminapi.Problem](f, w, http.StatusInternalServerError).Error, "Unwrap")
}
