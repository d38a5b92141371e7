package resilientredis_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/resilientredis"
	"github.com/resilient/resilient/internal/testutil/quiet"
	"github.com/resilient/resilient/internal/testutil/redistest"
	"github.com/resilient/resilient/internal/testutil/tcpproxy"
)

var products = []redistest.Product{redistest.Redis, redistest.Valkey, redistest.OldestRedis}

// rights are those that docs/redis.md lists.
const rights = "~resilient:* resetchannels &resilient:* +eval +evalsha +time +get +set +del +pexpire +pttl +hset +hmget +hgetall +hdel " +
	"+zadd +zcard +zrange +zremrangebyrank +zremrangebyscore +publish +subscribe"

// everything uses each feature, from several processes.
func everything(t *testing.T, url string) {
	require.NoError(t, connect(t, url).Check(t.Context()))
	t.Run("settings", func(t *testing.T) { changeReachesEveryProcess(t, url) })
	t.Run("cache", func(t *testing.T) { invalidationHoldsAcrossReplicas(t, url) })
	t.Run("rate limit", func(t *testing.T) { limitHoldsAcrossProcesses(t, url) })
	t.Run("Retry-After", func(t *testing.T) { pauseReachesOtherProcesses(t, url) })
}

func TestEachTopology(t *testing.T) {
	t.Parallel()
	for _, p := range products {
		for name, start := range map[string]func(*testing.T) string{
			"node with least rights": func(t *testing.T) string {
				return "redis://app:secret@" + p.Start(t, "user app on >secret "+rights).Addr
			},
			"sentinel": func(t *testing.T) string { return p.StartSentinel(t).URL },
			"cluster":  func(t *testing.T) string { return p.StartCluster(t).URL },
		} {
			t.Run(string(p)+" "+name, func(t *testing.T) {
				t.Parallel()
				everything(t, start(t))
			})
		}
	}
}

func TestBadURLIsRefusedAndNotQuoted(t *testing.T) {
	for url, cause := range map[string]string{
		"":                                                        "either Config.URL or Config.Client",
		"127.0.0.1:1":                                             "must begin with redis://",
		"http://:hunter2@127.0.0.1:1":                             "must begin with redis://",
		"redis://":                                                "no host",
		"redis://:hunter2@127.0.0.1:port":                         "malformed",
		"redis://u:1/hunter2@127.0.0.1:1":                         "percent-encode",
		"redis://u:1?hunter2@127.0.0.1:1":                         "percent-encode",
		"redis://u:1#hunter2@127.0.0.1:1":                         "percent-encode",
		"redis://u:hunter2%@127.0.0.1:1":                          "percent-encode",
		"redis://:hunter2@127.0.0.1,127.0.0.2":                    "list of hosts",
		"redis://:hunter2@127.0.0.1:1/one":                        "invalid database number",
		"redis://:hunter2@127.0.0.1:1?pool=1":                     "unexpected option: pool",
		"redis://127.0.0.1:1?cluster=maybe":                       "true or false",
		"redis://127.0.0.1:1/2?cluster=true":                      "only database 0",
		"redis://127.0.0.1:1?master_name=":                        "master_name",
		"redis://127.0.0.1:1?master_name=m&route_randomly=true":   "replicas",
		"redis://127.0.0.1:1?master_name=m&password=x&hunter2=yz": "percent-encode",
	} {
		_, err := resilientredis.New(resilientredis.Config{URL: url})
		require.ErrorContains(t, err, cause, url)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCheckNamesTheCause(t *testing.T) {
	t.Parallel()
	for _, p := range products {
		t.Run(string(p), func(t *testing.T) {
			open := p.Start(t,
				"user nokeys on >hunter2 ~other:* &* +@all", "user nochannels on >hunter2 ~* resetchannels +@all",
				"user noscripts on >hunter2 ~* &* +@all -@scripting", "user nohashes on >hunter2 ~* &* +@all -hset",
				"user deaf on >hunter2 ~* &* +@all -subscribe")
			locked, gone := p.Start(t, "requirepass right"), p.Start(t)
			gone.Kill()
			for url, cause := range map[string]string{
				gone.URL:                                  "connection refused",
				locked.URL:                                "needs a password",
				"redis://:hunter2@" + locked.Addr:         "password is wrong",
				"redis://nobody:hunter2@" + open.Addr:     "password is wrong",
				"redis://nokeys:hunter2@" + open.Addr:     "lacks a right",
				"redis://nochannels:hunter2@" + open.Addr: "lacks a right",
				"redis://noscripts:hunter2@" + open.Addr:  "lacks a right",
				"redis://nohashes:hunter2@" + open.Addr:   "lacks a right",
				"redis://deaf:hunter2@" + open.Addr:       "lacks a right",
				open.StartReplica().URL:                   "read-only replica",
				open.URL + "?cluster=true":                "not part of a Cluster",
			} {
				err := connect(t, url).Check(t.Context())
				if assert.ErrorContains(t, err, cause, url) {
					assert.Contains(t, err.Error(), "redis at 127.0.0.1:")
					assert.NotContains(t, err.Error(), "hunter2")
				}
			}
			fleet, err := resilientredis.New(resilientredis.Config{URL: locked.URL, Password: "right"})
			require.NoError(t, err)
			assert.NoError(t, fleet.Check(t.Context()))
			assert.NoError(t, fleet.Close())
		})
	}
}

func TestCloseLeavesTheUsersClientOpen(t *testing.T) {
	server := redistest.Start(t)
	client := redis.NewClient(&redis.Options{Addr: server.Addr})
	defer client.Close()
	fleet, err := resilientredis.New(resilientredis.Config{Client: client, Prefix: "shop:"})
	require.NoError(t, err)
	require.NoError(t, fleet.Check(t.Context()))
	require.NoError(t, fleet.WatchSettings(t.Context(), command.NewRegistry()))
	require.NoError(t, fleet.Close())

	keys, err := client.DBSize(t.Context()).Result()
	require.NoError(t, err)
	assert.Zero(t, keys)
}

func TestClientThatSpreadsKeysOverSeparateServersIsRefused(t *testing.T) {
	t.Parallel()
	a, b := redistest.Start(t), redistest.Start(t)
	ring := redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": a.Addr, "b": b.Addr}})
	defer ring.Close()
	_, err := resilientredis.New(resilientredis.Config{Client: ring})
	assert.ErrorContains(t, err, "is a Ring")

	byHand := redis.NewClusterClient(&redis.ClusterOptions{ClusterSlots: func(context.Context) ([]redis.ClusterSlot, error) {
		return []redis.ClusterSlot{
			{Start: 0, End: 8191, Nodes: []redis.ClusterNode{{Addr: a.Addr}}},
			{Start: 8192, End: 16383, Nodes: []redis.ClusterNode{{Addr: b.Addr}}},
		}, nil
	}})
	defer byHand.Close()
	fleet := command.Must(resilientredis.New(resilientredis.Config{Client: byHand}))
	defer fleet.Close()
	assert.ErrorContains(t, fleet.Check(t.Context()), "invalidations would be lost")
}

func TestEachPartLeavesAServerThatWasDemoted(t *testing.T) {
	t.Parallel()
	for _, p := range products {
		t.Run(string(p), func(t *testing.T) {
			t.Parallel()
			old := p.Start(t)
			old.Do("SET", settingsKey, "{}")
			promoted, name := old.StartReplica(), tcpproxy.Start(t, old.Addr)
			url := "redis://" + name.Addr
			cached, limited, editor := newReplica(t, url, "p", 0), newSender(t, url, 1000, 1000), connect(t, url).Editor()
			cached.get(1)
			require.NoError(t, limited.send(order{}))
			command.Must(editor.Get(t.Context()))

			promoted.Await("1", "EXISTS", "resilient:cache:p::"+replicaKey)
			promoted.Promote(old)
			name.Redirect(promoted.Addr)
			_, _, err := cached.store.Get(t.Context(), "a miss")
			assert.NoError(t, err)
			assert.NoError(t, editor.Set(t.Context(), "mail", map[string]string{"timeout.limit": "7s"}))
			eventually(t, func(c *assert.CollectT) {
				_ = limited.send(order{tenant: "later"})
				assert.Contains(c, promoted.Do("KEYS", "*"), ":later")
			})
		})
	}
}

func TestBackgroundWorkThatRedisRefusesIsLogged(t *testing.T) {
	log := quiet.Capture(t)
	url := "redis://app:secret@" + redistest.Start(t, "user app on >secret "+rights+" -zrange -subscribe").Addr
	newSender(t, url, 1, 1)
	newReplica(t, url, "p", 10)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		assert.Regexp(c, "not counted in the fleet.*lacks a right", log.String())
		assert.Regexp(c, "cannot hear of invalidations.*lacks a right", log.String())
	}, time.Minute, 5*time.Millisecond)
}
