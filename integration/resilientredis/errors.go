package resilientredis

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
)

// causes says what the server's errors mean. Within a script they are worded
// differently, and differently by each version.
var causes = []struct {
	signs []string
	cause string
}{
	{[]string{"WRONGPASS", "invalid password"}, "the user name or password is wrong"},
	{[]string{"NOAUTH"}, "the server needs a password"},
	{[]string{"without any password configured"}, "a password was given, but the server has none"},
	{[]string{"NOPERM", "ACL failure", "user executing the script"}, "the user lacks a right"},
	{[]string{"READONLY"}, "the server is a read-only replica, so give the address of the primary or of its sentinels"},
	{[]string{"MOVED "}, "the server is part of a Cluster, so use a cluster client or add cluster=true to the URL"},
	{[]string{"cluster support disabled"}, "the server is not part of a Cluster, and for Sentinel the URL needs master_name"},
	{[]string{"unknown command"}, "the server lacks a command, and if it is a sentinel the URL needs master_name"},
	{[]string{"syntax error", "value is not an integer"}, "the server is too old, and must be Redis 6.2 or later, or Valkey"},
	{[]string{"OOM "}, "the server is out of memory"},
	{[]string{"WRONGTYPE"}, "another program uses one of the keys, so choose another prefix"},
}

// explain adds the server's address and the cause to an error from the client.
// Nil stays nil.
func (f *Fleet) explain(err error) error {
	if err == nil {
		return nil
	}
	where := "redis"
	if f.address != "" {
		where += " at " + f.address
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("%s: no answer in time: %w", where, err)
	}
	for _, c := range causes {
		for _, sign := range c.signs {
			if strings.Contains(err.Error(), sign) {
				return fmt.Errorf("%s: %s: %w", where, c.cause, err)
			}
		}
	}
	return fmt.Errorf("%s: %w", where, err)
}

// passing begin the answers of a server that cannot serve just now.
var passing = []string{"LOADING", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "max number of clients"}

// isOutage reports whether an error may pass by itself.
func isOutage(err error) bool {
	if answer, ok := errors.AsType[redis.Error](err); ok {
		return slices.ContainsFunc(passing, func(prefix string) bool { return redis.HasErrorPrefix(answer, prefix) })
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	return !untrusted && !errors.Is(err, redis.ErrClosed)
}

// refusal logs why Redis refuses some background work, which has no caller to tell.
// It leaves outages to the events of the calls.
type refusal struct{ once sync.Once }

func (r *refusal) note(f *Fleet, consequence string, err error) {
	if err != nil && !isOutage(err) && f.lifetime.Err() == nil {
		r.once.Do(func() { slog.Warn("resilient: "+consequence, "error", f.explain(err)) })
	}
}
