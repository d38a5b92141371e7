// Package jobs holds the commands that work on a store of durable jobs: jobs,
// repeat, serve and work.
package jobs

import (
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// Commands returns this package's commands.
func Commands() []*cobra.Command {
	return []*cobra.Command{stopAtHangup(repeatCommand()), stopAtHangup(workCommand()), jobsCommand(), stopAtHangup(serveCommand())}
}

// stopAtHangup makes a closed terminal a clean stop.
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
