package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/etcdstore"
	"github.com/resilient/resilient/durable/pgstore"
	"github.com/resilient/resilient/durable/sqlitestore"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/internal/etcd/etcdconn"
)

const (
	memoryStoreName = "memory"
	shutdownTimeout = 20 * time.Second
)

// storeUse says whether a command may start with an empty store.
type storeUse bool

const (
	mayCreate storeUse = true
	mustExist storeUse = false
)

// jobStoreFlags say where the jobs are kept.
type jobStoreFlags struct {
	name, prefix, schema string
	etcd                 cli.EtcdFlags
	lease                time.Duration
}

func (f *jobStoreFlags) add(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().StringVar(&f.name, "store", "", "`store` of the jobs: a file, memory, postgres://user@host/database or etcd://host:port,... (or $RESILIENT_STORE; default ~/.local/state/resilient/jobs.db)")
	addSchemaFlag(cmd, &f.schema)
	cmd.Flags().StringVar(&f.prefix, "etcd-prefix", etcdstore.DefaultPrefix, "`prefix` of the jobs' keys in etcd")
	f.etcd.Add(cmd)
	f.lease = cmp.Or(f.lease, time.Second) // a command without --lease takes none
}

// addWithLease is add for a command that runs jobs.
func (f *jobStoreFlags) addWithLease(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&f.lease, "lease", 10*time.Second, "how long others wait to take over if this process dies")
	f.add(cmd)
}

// jobStore is an open store with its queue.
type jobStore struct {
	queue *durable.Queue
	store closableStore
	name  string
	flags string          // what another command needs to find it
	alive map[string]bool // by owner, as first seen
}

type closableStore interface {
	durable.Store
	Close() error
}

func (f *jobStoreFlags) open(ctx context.Context, use storeUse) (_ *jobStore, err error) {
	if err := check.AtLeast("--lease", f.lease, 100*time.Millisecond); err != nil {
		return nil, err
	}
	s := &jobStore{name: cmp.Or(f.name, os.Getenv("RESILIENT_STORE")), alive: map[string]bool{}}
	switch {
	case s.name == memoryStoreName && use == mustExist:
		err = errors.New("the store memory ends with its process, so it holds no jobs here: give a file or the URL of a database")
	case s.name == memoryStoreName:
		s.store = durable.NewMemoryStore()
	case strings.HasPrefix(s.name, "postgres://") || strings.HasPrefix(s.name, "postgresql://"):
		err = s.openPostgres(ctx, f.schema, use)
	case etcdconn.IsURL(s.name):
		c := f.etcd.Config(s.name)
		s.store, err = etcdstore.Open(ctx, etcdstore.Config{
			URL: c.URL, Prefix: f.prefix, CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile, Username: c.Username, Password: c.Password,
		})
	default:
		err = s.openFile(ctx, use)
	}
	if err != nil {
		return nil, err
	}
	s.flags = f.suggestion(s.name)
	// A log would tear the countdown; jobLog reports the same troubles from events.
	if s.queue, err = durable.New(s.store, durable.Options{Lease: f.lease, ShutdownTimeout: shutdownTimeout, Logger: slog.New(slog.DiscardHandler)}); err != nil {
		s.store.Close()
		return nil, err
	}
	return s, nil
}

// suggestion returns the flags that lead to the same store, given its name without a password.
func (f *jobStoreFlags) suggestion(name string) (flags string) {
	if f.name != "" {
		flags = " --store " + shellQuote(name)
	}
	if f.schema != pgstore.DefaultSchema {
		flags += " --pg-schema " + shellQuote(f.schema)
	}
	if f.prefix != etcdstore.DefaultPrefix {
		flags += " --etcd-prefix " + shellQuote(f.prefix)
	}
	return flags
}

// openPostgres also takes the password out of the store's name.
func (s *jobStore) openPostgres(ctx context.Context, schema string, use storeUse) error {
	store, err := pgstore.Open(ctx, pgstore.Config{URL: s.name, LeaseURL: os.Getenv("RESILIENT_PG_LEASE_URL"), Schema: schema, ManualSchema: use == mustExist})
	if err != nil {
		return err
	}
	s.store, s.name = store, store.String()
	return nil
}

// addressLike leaves out a drive's letter. It also matches a mistyped URL and
// PostgreSQL's key=value form, whose password must not become a file's name.
var addressLike = regexp.MustCompile(`^[^/\\]{2,}:|^(etcds?|postgres(ql)?)//|(^|\s)(host|dbname|password)\s*=`)

func (s *jobStore) openFile(ctx context.Context, use storeUse) (err error) {
	if addressLike.MatchString(s.name) {
		return errors.New("the store is not valid: give a file, memory, postgres://user@host/database or etcd://host:port,host:port; begin a file's name with ./ if it has a colon")
	}
	given := s.name != ""
	if state := os.Getenv("XDG_STATE_HOME"); !given && filepath.IsAbs(state) {
		s.name = filepath.Join(state, "resilient", "jobs.db")
	}
	// The shell leaves the tilde in --store=~/jobs.db.
	if rest, ok := strings.CutPrefix(cmp.Or(s.name, "~/.local/state/resilient/jobs.db"), "~/"); ok {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("finding a place for the jobs: %w: give --store", err)
		}
		s.name = filepath.Join(home, rest)
	}
	if _, err := os.Stat(s.name); use == mustExist && errors.Is(err, fs.ErrNotExist) {
		if given {
			return fmt.Errorf("job store %s: no such file: check the path", s.name)
		}
		s.store = durable.NewMemoryStore() // nothing was ever stored, and looking leaves no file
		return nil
	}
	s.store, err = sqlitestore.Open(ctx, s.name)
	return err
}

// close reports nothing: all that was acknowledged is stored, and the lease ends by itself.
func (s *jobStore) close() {
	s.queue.Close()
	s.store.Close()
}

// explain names the store in which a job was not found, as that may be the mistake.
func (s *jobStore) explain(err error) error {
	switch {
	case !errors.Is(err, durable.ErrNotFound):
		return err
	case strings.Contains(err.Error(), "://"):
		return fmt.Errorf("%w: give its id, not its URL: `resilient jobs list` has both", durable.ErrNotFound)
	}
	return fmt.Errorf("%w in %s", err, s.name)
}

// command returns a command line for the job, to suggest to the user.
func (s *jobStore) command(verb, id string) string {
	if strings.HasPrefix(id, "-") {
		return "`resilient jobs " + verb + s.flags + " -- " + shellQuote(id) + "`"
	}
	return "`resilient jobs " + verb + " " + shellQuote(id) + s.flags + "`"
}

var needsNoQuotes = regexp.MustCompile(`^[\w./:,=@+-]+$`)

func shellQuote(s string) string {
	if needsNoQuotes.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
