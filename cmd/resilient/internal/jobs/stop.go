package jobs

import (
	"context"
	"fmt"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
)

// abortAtSecondSignal tells the user what a stop waits for once ctx has ended, and
// aborts the queue at a second signal. Call done when the command ends.
func (s *jobStore) abortAtSecondSignal(ctx context.Context, log *jobLog) (done func()) {
	hurry, ended := cli.Hurry(ctx), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		running := 0
		for _, kind := range s.queue.Activity() {
			running += kind.Running
		}
		if running > 0 {
			log.write(log.errOut, fmt.Sprintf("resilient: stopping: %s may finish an attempt within %v; a second signal stops at once", countJobs(running), shutdownTimeout))
		}
		select {
		case <-hurry:
			_ = s.queue.Abort() // as in close
		case <-ended:
		}
	})
	return func() {
		stop()
		close(ended)
	}
}
