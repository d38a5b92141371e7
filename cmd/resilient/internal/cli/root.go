// Package cli holds what the tool's commands share: the root command, exit
// statuses, checks of arguments, and output that is safe for a terminal.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"sync/atomic"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs the command that the process's arguments name, and exits. A first signal
// ends the command's context. A second ends the process, unless the command has called [Hurry].
func Main(commands ...*cobra.Command) {
	signals, h := make(chan os.Signal, 2), &hurry{now: make(chan struct{})}
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), hurryKey{}, h))
	go func() {
		<-signals
		cancel()
		if h.wanted.Load() {
			<-signals
			close(h.now)
		}
		signal.Stop(signals)
	}()
	os.Exit(Execute(ctx, NewRoot(commands...)))
}

type hurryKey struct{}

type hurry struct {
	wanted atomic.Bool
	now    chan struct{}
}

// Hurry returns a channel that a second signal closes; only a third then ends the
// process. Call it before the first signal. Outside [Main] the channel is nil.
func Hurry(ctx context.Context) <-chan struct{} {
	h, ok := ctx.Value(hurryKey{}).(*hurry)
	if !ok {
		return nil
	}
	h.wanted.Store(true)
	return h.now
}

// NewRoot returns the command "resilient" with the given subcommands.
func NewRoot(commands ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:           "resilient",
		Short:         "Operate resilient services, and repeat requests until they succeed",
		Version:       "unknown",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		root.Version = info.Main.Version
	}
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(commands...)
	return root
}

// Failure is a command's own "no", such as a file that does not pass or a
// request that never succeeded. It exits with 1, and any other error with 2.
type Failure struct{ Err error }

func (e Failure) Error() string { return e.Err.Error() }
func (e Failure) Unwrap() error { return e.Err }

// Execute runs root and returns the exit status.
func Execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if cmd == root { // an unknown command is quoted, and may be a URL with a secret in it
		err = errors.New(urlInError.ReplaceAllString(err.Error(), "..."))
	}
	fmt.Fprintln(root.ErrOrStderr(), "resilient:", err)
	if _, ok := errors.AsType[Failure](err); ok {
		return 1
	}
	return 2
}
