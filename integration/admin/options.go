package admin

import (
	"log/slog"
	"net/http"

	"github.com/resilient/resilient/durable"
)

// Options says who may make changes. With the zero value nobody may.
type Options struct {
	// Token allows changes by requests with "Authorization: Bearer" and this
	// text; the dashboard asks for it. Spaces around it are ignored, and an empty
	// one is none.
	Token string
	// Authorize allows a change by returning a nil error, and the user's name for
	// the log. Its error is shown to the client. It is also asked when the
	// dashboard wants to know whether to offer changes. If there is a Token too, a
	// request must pass both.
	Authorize func(*http.Request) (user string, err error)
	// Jobs, if there is a queue, adds its durable jobs: anybody who can read sees
	// their ids and errors, and who may make changes can retry, cancel and pause.
	Jobs *durable.Queue
	// ShowPayloads also shows each job's input and result, to anybody who can read.
	ShowPayloads bool
	// Logger gets a record of each change. Defaults to slog.Default().
	Logger *slog.Logger
}
