package etcdconfig_test

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/etcdconfig"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/etcd/etcdtest"
	"github.com/resilient/resilient/internal/testutil/overlap"
	"github.com/resilient/resilient/internal/testutil/tcpproxy"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	overlap.Tests()
	goleak.VerifyTestMain(m)
}

func start(t *testing.T, o etcdtest.Options) (*etcdtest.Cluster, etcdconfig.Config) {
	t.Parallel()
	cluster := etcdtest.Start(t, o)
	c := cluster.Config()
	return cluster, etcdconfig.Config{URL: c.URL, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Username: c.Username, Password: c.Password}
}

// process is one member of a fleet, with the command "db".
type process struct {
	*testing.T
	reg     *command.Registry
	refused *events.Subscription
}

func newProcess(t *testing.T) *process {
	p := &process{T: t, reg: command.NewRegistry()}
	require.NoError(t, p.reg.Declare("db", nil))
	p.refused = p.reg.Events().Subscribe(events.SettingsRejected)
	return p
}

func watching(t *testing.T, c etcdconfig.Config) *process {
	p := newProcess(t)
	require.NoError(t, etcdconfig.Watch(t.Context(), p.reg, c))
	return p
}

func (p *process) limit() int { return command.Must(p.reg.Settings("db")).Bulkhead.Limit }

func (p *process) becomes(limit int) {
	p.Helper()
	require.Eventually(p, func() bool { return p.limit() == limit }, patience, 2*time.Millisecond)
}

// hears waits for a rejection that says why.
func (p *process) hears(why string) {
	p.Helper()
	require.EventuallyWithT(p, func(t *assert.CollectT) {
		require.NotEmpty(t, p.refused.C)
		assert.ErrorContains(t, (<-p.refused.C).Err, why)
	}, patience, 2*time.Millisecond)
}

func editor(t *testing.T, c etcdconfig.Config) *etcdconfig.Editor {
	e, err := etcdconfig.NewEditor(c)
	require.NoError(t, err)
	t.Cleanup(func() { e.Close() })
	return e
}

// setLimit tries until the cluster takes the edit, which is safe to repeat.
func setLimit(t *testing.T, e *etcdconfig.Editor, limit int) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.NoError(c, e.Set(t.Context(), "db", map[string]string{"bulkhead.limit": strconv.Itoa(limit)}))
	}, patience, 10*time.Millisecond)
}

func TestAnEditReachesEveryProcessOverTLSWithAPassword(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{TLS: true, Auth: true})
	e, early := editor(t, c), watching(t, c)
	setLimit(t, e, 5)
	late := watching(t, c)
	assert.Equal(t, 5, late.limit())
	early.becomes(5)

	require.NoError(t, e.Set(t.Context(), "*", map[string]string{"Bulkhead.Limit": "9"}))
	require.NoError(t, e.Unset(t.Context(), "db", "bulkhead.limit"))
	early.becomes(9)
	late.becomes(9)

	command.Must(cluster.Client().Delete(t.Context(), etcdconfig.DefaultKey))
	early.becomes(config.Default().Bulkhead.Limit)
	assert.Empty(t, early.refused.C)

	c.Password = "wrong"
	assert.ErrorContains(t, etcdconfig.Watch(t.Context(), early.reg, c), "authentication failed")
}

func TestConcurrentEditsLoseNothing(t *testing.T) {
	_, c := start(t, etcdtest.Options{})
	var wg sync.WaitGroup
	for i := range 6 {
		e := editor(t, c)
		wg.Go(func() {
			for j := range 8 {
				assert.NoError(t, e.Set(t.Context(), fmt.Sprint("c", i, j), map[string]string{"retry.enabled": "on"}))
			}
			assert.NoError(t, e.Set(t.Context(), "*", map[string]string{config.Features()[i].Key(): "off"}))
		})
	}
	wg.Wait()
	doc, err := editor(t, c).Get(t.Context())
	require.NoError(t, err)
	assert.Len(t, doc.Commands, 48)
	assert.Equal(t, 6, doc.Defaults.Len())
}

func TestABrokenDocumentChangesNothingAndIsNotOverwritten(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{})
	c.Key = "/svc"
	client, e, p := cluster.Client(), editor(t, c), watching(t, c)
	setLimit(t, e, 5)
	p.becomes(5)
	assert.ErrorContains(t, e.Set(t.Context(), "db", map[string]string{"bulkhead.limit": "6", "retry.jitter": "7"}), "retry.jitter")
	assert.ErrorContains(t, e.Set(t.Context(), " ", map[string]string{"bulkhead.limit": "6"}), "a command's name is empty")
	assert.ErrorContains(t, e.Unset(t.Context(), "db", "limit"), "unknown key")

	const broken = "commands:\n  db: {bulkhead.limit: -1}\n"
	command.Must(client.Put(t.Context(), c.Key, broken))
	p.hears("etcd key /svc:2: db: bulkhead.limit")
	assert.Equal(t, 5, p.limit())
	assert.ErrorContains(t, etcdconfig.Watch(t.Context(), command.NewRegistry(), c), "/svc:2")
	assert.ErrorContains(t, e.Unset(t.Context(), "db"), "left as it is")
	assert.Equal(t, broken, string(command.Must(client.Get(t.Context(), c.Key)).Kvs[0].Value))

	command.Must(client.Put(t.Context(), c.Key, `{"commands": {"db": {"bulkhead": {"limit": 8}}}}`))
	p.becomes(8)
}

func TestKeepsItsSettingsThroughAnOutageAndTheLossOfAllData(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{})
	e := editor(t, c)
	setLimit(t, e, 4)
	setLimit(t, e, 5)
	p := watching(t, c)

	cluster.Wipe(0)
	p.hears("cannot be read")
	cluster.Restart(0)
	p.hears("lost its data")
	assert.Equal(t, 5, p.limit())
	setLimit(t, e, 6)
	p.becomes(6)

	cluster.Restart(0)
	setLimit(t, e, 7)
	p.becomes(7)
}

func TestCatchesUpAfterARestoreThatItDidNotSee(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{})
	e := editor(t, c)
	setLimit(t, e, 5)
	p := watching(t, c)
	cluster.Wipe(0)
	cluster.Restart(0)
	setLimit(t, e, 6) // at the same revision as the last
	p.becomes(6)
}

func TestCatchesUpAfterCompaction(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{})
	e, p := editor(t, c), newProcess(t)
	require.NoError(t, etcdconfig.Watch(t.Context(), p.reg, c))
	var held atomic.Bool
	reached, resume := make(chan struct{}), make(chan struct{})
	p.reg.Events().Observe(func(context.Context, events.Event) { // holds the watcher back
		if !held.Swap(true) {
			close(reached)
			<-resume
		}
	}, events.SettingsChanged)
	setLimit(t, e, 1)
	<-reached
	setLimit(t, e, 2)
	setLimit(t, e, 3)
	client := cluster.Client()
	revision := command.Must(client.Put(t.Context(), "other", "")).Header.Revision
	command.Must(client.Compact(t.Context(), revision))
	close(resume)
	p.becomes(3)
}

func TestFollowsThroughTheLossOfTheLeader(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{Nodes: 3})
	e, fleet := editor(t, c), []*process{watching(t, c), watching(t, c), watching(t, c)}
	cluster.Kill(cluster.Leader())
	setLimit(t, e, 5)
	for _, p := range fleet {
		p.becomes(5)
	}
}

func TestWatchStartsWhileEtcdIsDown(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]etcdtest.Options{"open": {}, "with a password": {TLS: true, Auth: true}} {
		t.Run(name, func(t *testing.T) {
			cluster, c := start(t, o)
			setLimit(t, editor(t, c), 5)
			cluster.Kill(0)
			p := watching(t, c)
			p.hears("cannot be read: etcd at 127.0.0.1")
			assert.Equal(t, config.Default().Bulkhead.Limit, p.limit())
			c.Username, c.Password = "nobody", "wrong"
			mistaken := watching(t, c)
			mistaken.hears("cannot be read")
			cluster.Restart(0)
			p.becomes(5)
			assert.Empty(t, p.refused.C, "the outage is told once")
			if o.Auth {
				mistaken.hears("authentication failed")
			}
		})
	}
}

func TestWhatNoWaitWouldMendIsAnErrorAtTheStart(t *testing.T) {
	_, c := start(t, etcdtest.Options{TLS: true})
	c.CAFile = ""
	assert.ErrorContains(t, etcdconfig.Watch(t.Context(), command.NewRegistry(), c), "certificate")
	assert.ErrorContains(t, etcdconfig.Watch(t.Context(), command.NewRegistry(), etcdconfig.Config{}), "etcd://")
}

func TestListOfChangesIsKeptBesideTheDocument(t *testing.T) {
	cluster, c := start(t, etcdtest.Options{})
	e := editor(t, c)
	assert.Nil(t, command.Must(e.Changes(t.Context())))
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			assert.NoError(t, e.UpdateChanges(t.Context(), func(list []byte) ([]byte, error) { return append(list, 'x'), nil }))
		})
	}
	wg.Wait()
	assert.ErrorContains(t, e.UpdateChanges(t.Context(), func([]byte) ([]byte, error) { return make([]byte, 1<<20), nil }), "512 KiB")
	assert.Equal(t, "xxxxxxxx", string(command.Must(e.Changes(t.Context()))))
	assert.EqualValues(t, 1, command.Must(cluster.Client().Get(t.Context(), etcdconfig.DefaultKey+".changes")).Count)
	assert.Zero(t, command.Must(e.Get(t.Context())))
}

func TestCatchesUpAfterItsConnectionFellSilent(t *testing.T) {
	_, c := start(t, etcdtest.Options{})
	e, proxy := editor(t, c), tcpproxy.Start(t, strings.TrimPrefix(c.URL, "etcd://"))
	c.URL = "etcd://" + proxy.Addr
	p := watching(t, c)
	proxy.Blackhole()
	proxy.Restore()
	setLimit(t, e, 5)
	p.becomes(5)
}
