// Command resilient operates programs that use the resilient library, and
// repeats HTTP requests until they succeed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	os.Exit(execute(ctx, newRoot()))
}

func newRoot() *cobra.Command {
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
	root.AddCommand(operateCommands()...)
	root.AddCommand(stopAtHangup(repeatCommand()), stopAtHangup(workCommand()), jobsCommand(), stopAtHangup(serveCommand()))
	return root
}

// operateCommands are those that look at a program or change its settings.
func operateCommands() []*cobra.Command {
	return []*cobra.Command{
		statusCommand(), getCommand(), setCommand(), unsetCommand(),
		switchCommand("enable", "on"), switchCommand("disable", "off"),
		resetCommand(), eventsCommand(), configCommand(),
	}
}

// stopAtHangup makes a closed terminal a clean stop, which spends no attempt.
func stopAtHangup(cmd *cobra.Command) *cobra.Command {
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			cmd.SetContext(ctx)
		}
		return run(cmd, args)
	}
	return cmd
}

// verdictError is a command's own "no", such as a file that does not pass or a
// request that never succeeded. It exits with 1, and any other error with 2.
type verdictError struct{ error }

func (e verdictError) Unwrap() error { return e.error }

// execute runs root and returns the exit status.
func execute(ctx context.Context, root *cobra.Command) int {
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if cmd == root { // an unknown command is quoted, and may be a URL with a secret in it
		err = errors.New(urlInError.ReplaceAllString(err.Error(), "..."))
	}
	fmt.Fprintln(root.ErrOrStderr(), "resilient:", err)
	if _, ok := errors.AsType[verdictError](err); ok {
		return 1
	}
	return 2
}
