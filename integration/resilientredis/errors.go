package resilientredis

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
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
