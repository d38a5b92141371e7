// Package adminapi is the wire format between integration/admin and its
// clients: the dashboard's page and the command-line tool.
//
// Paths are relative to where the handler is mounted, so a client joins them to
// an address such as http://localhost:8080/admin. A name never travels in the
// path, since it can hold any printable text.
//
//	GET  api/v1/status    ?filter= &offset= &limit= &history=true  → Status
//	                      &catalog=true &names=true &name= &name=
//	                      &parts=true &since=
//	GET  api/v1/command   ?name= &parts=true                       → Detail
//	GET  api/v1/settings  ?name=                                   → Settings
//	GET  api/v1/check     ?key= &value=                            → Checked
//	GET  api/v1/feed      ?name= &limit=                           → Feed
//	GET  api/v1/events    ?name= &kind= &kind=                     → an Event a line, without end
//	GET  api/v1/access                                             → Access
//	POST api/v1/set       SetRequest                               → Settings
//	POST api/v1/unset     UnsetRequest                             → Settings
//	POST api/v1/undo      Receipt                                  → Settings
//	POST api/v1/reset     ResetRequest                             → Settings
//
//	GET  api/v1/jobs                                               → Jobs
//	GET  api/v1/jobs/list    ?kind= &state= &limit=                → JobList
//	GET  api/v1/jobs/get     ?id= &store=                          → Job
//	POST api/v1/jobs/retry   JobRequest                            → Job
//	POST api/v1/jobs/cancel  JobRequest                            → Job
//	POST api/v1/jobs/pause   KindRequest                           → Jobs
//	POST api/v1/jobs/resume  KindRequest                           → Jobs
//
// A fleet's server has the same paths and types as one process, and fills the
// further fields whose comments say "in a fleet".
//
// Every parameter is optional but the name of command and settings. A name is a
// command's or, except for command, a group's; settings, set and unset also take
// "*" for every command. filter keeps the commands whose name or group holds
// each of its words, in any letter case. With no limit, all are returned. kind
// is the name of an events.Kind in any letter case, or "all"; with none, state
// changes are sent. To switch a feature, set its "enabled" key.
//
// Reading needs no credentials. A POST needs "Content-Type: application/json"
// and, if the handler has a token, "Authorization: Bearer TOKEN". It answers
// with the settings now in force.
//
// Any status but 200 has a [Problem] as its body:
//
//	400  a malformed request
//	401  the token is missing or wrong
//	403  the handler is read-only, its function refused, or the request is cross-site
//	404  an unknown name or path
//	405  the wrong method
//	409  another change came first, or a job is in the wrong state
//	413  a body above MaxBody
//	415  a body that is not declared as JSON
//	422  a key or value is refused; nothing has changed
//	424  a fleet's processes refuse its token
//	500  a middleware keeps a stream from being flushed
//	502  no process of a fleet has answered, or its store has not
//	503  too many streams, the store of jobs fails, or the handler's context has ended
//
// Later versions may add fields to any response.
package adminapi

// The paths.
const (
	PathStatus   = "api/v1/status"
	PathCommand  = "api/v1/command"
	PathSettings = "api/v1/settings"
	PathCheck    = "api/v1/check"
	PathFeed     = "api/v1/feed"
	PathEvents   = "api/v1/events"
	PathAccess   = "api/v1/access"
	PathSet      = "api/v1/set"
	PathUnset    = "api/v1/unset"
	PathUndo     = "api/v1/undo"
	PathReset    = "api/v1/reset"

	PathJobs      = "api/v1/jobs"
	PathJobList   = "api/v1/jobs/list"
	PathJob       = "api/v1/jobs/get"
	PathJobRetry  = "api/v1/jobs/retry"
	PathJobCancel = "api/v1/jobs/cancel"
	PathJobPause  = "api/v1/jobs/pause"
	PathJobResume = "api/v1/jobs/resume"
)

// MaxBody is the most bytes that a request's body may have.
const MaxBody = 64 << 10

// Problem is the body of a refusal.
type Problem struct {
	Error string `json:"error"` // for people; may have several lines
}
