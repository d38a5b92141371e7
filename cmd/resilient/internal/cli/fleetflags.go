package cli

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/config/etcdconfig"
	"github.com/resilient/resilient/integration/resilientredis"
)

// FleetFlags say where a fleet's settings document is: in etcd or in Redis. No
// variable stands for --etcd or --redis, so that a change to a whole fleet is
// always asked for.
type FleetFlags struct {
	etcd, document string
	credentials    EtcdFlags
	redis, prefix  string
}

// Add gives cmd the flags.
func (f *FleetFlags) Add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.etcd, "etcd", "", "use the fleet's document in the cluster at this `URL`: etcd://host:port,...")
	flags.StringVar(&f.document, "etcd-document", etcdconfig.DefaultKey, "etcd `key` of that document")
	f.credentials.Add(cmd)
	flags.StringVar(&f.redis, "redis", "", "use the fleet's document in the Redis at this `URL`: redis://host:port; the password is $RESILIENT_REDIS_PASSWORD")
	flags.StringVar(&f.prefix, "redis-prefix", resilientredis.DefaultPrefix, "`text` that begins the fleet's keys in Redis")
	cmd.MarkFlagsMutuallyExclusive("etcd", "redis")
	for _, name := range []string{"etcd", "etcd-document", "redis", "redis-prefix"} {
		CompleteFlag(cmd, name)
	}
}

// Validate refuses a flag that would have no effect. An empty URL, as from an
// unset shell variable, must not send the change to a single program.
func (f *FleetFlags) Validate(cmd *cobra.Command) error {
	for _, store := range []struct{ flag, url, detail string }{{"etcd", f.etcd, "etcd-document"}, {"redis", f.redis, "redis-prefix"}} {
		switch {
		case store.url != "":
		case cmd.Flags().Changed(store.flag):
			return fmt.Errorf("--%s is empty: give a URL", store.flag)
		case cmd.Flags().Changed(store.detail):
			return fmt.Errorf("--%s needs --%s", store.detail, store.flag)
		}
	}
	return nil
}

// Given reports whether the flags name a document.
func (f *FleetFlags) Given() bool { return f.etcd != "" || f.redis != "" }

// Levels returns the levels of the document's defaults and of its other sections.
func (f *FleetFlags) Levels() (defaults, section config.Level) {
	if f.redis != "" {
		return config.RedisDefaults, config.Redis
	}
	return config.EtcdDefaults, config.Etcd
}

// Editor returns the document's editor, and a function that closes its connection.
func (f *FleetFlags) Editor() (_ config.Editor, closeEditor func(), _ error) {
	if f.redis != "" {
		fleet, err := resilientredis.New(resilientredis.Config{
			URL: withScheme("redis", f.redis), Password: os.Getenv("RESILIENT_REDIS_PASSWORD"), Prefix: f.prefix,
		})
		if err != nil {
			return nil, nil, err
		}
		return fleet.Editor(), func() { fleet.Close() }, nil
	}
	c := f.credentials.Config(withScheme("etcd", f.etcd))
	editor, err := etcdconfig.NewEditor(etcdconfig.Config{
		URL: c.URL, Key: f.document, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Username: c.Username, Password: c.Password,
	})
	if err != nil {
		return nil, nil, err
	}
	return editor, func() { editor.Close() }, nil
}

func withScheme(scheme, url string) string {
	if strings.Contains(url, "://") {
		return url
	}
	return scheme + "://" + url
}

// SilenceRedis stops go-redis from logging the errors that it also returns. Its
// logger belongs to the process, so only main calls this.
func SilenceRedis() { redis.SetLogger(silent{}) }

type silent struct{}

func (silent) Printf(context.Context, string, ...any) {}
