// Package adminapi has the types of the admin API, which integration/admin serves
// as JSON, and which the dashboard's page and the command-line tool use. Package
// fleet is its client, and docs/admin-api.md lists its paths and statuses.
//
// A process answers as a fleet of one, whose only process has the name "". So one
// process, a fleet's dashboard and the client all have the same [API].
//
// Times are those of the server, shares run from 0 to 1, and "recent" is the last
// 5 to 10 seconds. Later versions may add fields to any answer.
package adminapi

// The paths, relative to where the handler is mounted. A name never travels in the
// path, since it can hold any printable text.
const (
	PathStatus   = "api/v1/status"
	PathCommand  = "api/v1/command"
	PathSettings = "api/v1/settings"
	PathCheck    = "api/v1/check"
	PathFeed     = "api/v1/feed"
	PathEvents   = "api/v1/events"
	PathAccess   = "api/v1/access"
	PathChanges  = "api/v1/changes"
	PathUndo     = "api/v1/undo"
	PathRepeat   = "api/v1/repeat"
	PathJobs     = "api/v1/jobs"
	PathJobList  = "api/v1/jobs/list"
	PathJob      = "api/v1/jobs/get"
)

// Path returns where the action is posted, such as api/v1/set or api/v1/jobs/retry.
func (a Action) Path() string {
	if a.IsEdit() || a == Reset {
		return "api/v1/" + string(a)
	}
	return PathJobs + "/" + string(a)
}

// BulkPath returns where a Retry or a Cancel of many jobs is posted.
func (a Action) BulkPath() string { return a.Path() + "-all" }

// MaxBody is the most bytes that a request's body may have.
const MaxBody = 64 << 10

// Problem is the body of any answer but a 200.
type Problem struct {
	Error string `json:"error"` // for people; may have several lines
}
