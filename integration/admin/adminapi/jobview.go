package adminapi

import (
	"cmp"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/internal/redact"
)

// maxJobError bounds, in bytes, each text that comes from a handler.
const maxJobError = 4096

// JobOf describes a job of the store with that id. It leaves out the input and the
// result, and the credentials and query of any URL in an error.
func JobOf(job durable.Job, store string) Job {
	view := Job{
		ID: job.ID, Store: store, Kind: job.Kind, State: string(job.State), Step: job.Step, Attempt: job.Attempt,
		Created: job.Created, Due: job.Due, Started: job.Started, Finished: job.Finished,
		Snoozes: job.Snoozes, SnoozeReason: redact.Text(job.SnoozeReason, maxJobError),
	}
	for _, a := range job.History {
		view.Error = redact.Text(a.Error, maxJobError)
		view.Attempts = append(view.Attempts, JobAttempt{
			Step: a.Step, Number: a.Number, Started: a.Started, Ended: a.Ended, Error: view.Error, WaitMS: Milliseconds(a.Wait),
		})
	}
	if f := job.Failure; f != nil {
		view.Reason, view.GiveUpError = string(f.Reason), redact.Text(f.GiveUpError, maxJobError)
		view.Error = cmp.Or(redact.Text(f.Last.Error, maxJobError), view.Error)
	}
	return view
}
