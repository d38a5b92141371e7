package adminapi

import (
	"crypto/rand"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/resilient/resilient/config"
)

// Action is what a change does.
type Action string

// The actions. Only Set and Unset can be undone and repeated.
const (
	Set    Action = "set"
	Unset  Action = "unset"
	Reset  Action = "reset" // closes a group's circuits
	Retry  Action = "retry"
	Cancel Action = "cancel"
	Pause  Action = "pause"
	Resume Action = "resume"
)

// Origin says where a change comes from. A request may leave all of it out.
type Origin struct {
	// ID is the same in every process. A request with the ID of an earlier one is not
	// applied again, so a client that chooses it can safely send it twice.
	ID   string    `json:"id,omitempty"`
	Time time.Time `json:"time,omitzero"`
	// By is the user whom the handler's Authorize names, or else whoever the request
	// says it is from, or else its address.
	By string `json:"by,omitempty"`
	// Via is the program that made it: "the page", "the tool" or "the API".
	Via string `json:"via,omitempty"`
	// Sent counts the processes for which it was meant.
	Sent int `json:"sent,omitempty"`
}

// Complete gives o an ID and a time if it has none.
func (o *Origin) Complete() {
	if o.ID == "" {
		o.ID = strings.ToLower(rand.Text()[:10])
	}
	if o.Time.IsZero() {
		o.Time = time.Now()
	}
}

// Intent is what a change asks for. For jobs, the name is a job's id or a kind.
type Intent struct {
	config.Scope
	// Values has the keys that a Set gives values, as people type them. All are applied, or none.
	Values map[string]string `json:"values,omitempty"`
	// Keys has those that an Unset removes. With none it removes all of the scope's.
	Keys []string `json:"keys,omitempty"`
	// Everywhere also removes these keys from the groups and commands within the scope.
	Everywhere bool `json:"everywhere,omitempty"`
	// PartOf is the ID of the stored change for which these overrides were removed.
	PartOf string `json:"part_of,omitempty"`
}

// Reference names the change to undo or repeat, and says who asks.
type Reference struct {
	ID  string `json:"id"`
	By  string `json:"by,omitempty"`
	Via string `json:"via,omitempty"`
}

// Change is the record of a change, and of what has become of it in each process.
type Change struct {
	Origin
	Action Action `json:"action"`
	Intent
	// State is that of the jobs, if all of a kind were retried or canceled.
	State string `json:"state,omitempty"`
	// Store is "etcd" or "redis" if the change was made in that document. Stored has
	// its edits there, and InStore says whether the document still has them.
	Store   string `json:"store,omitempty"`
	Stored  []Edit `json:"stored,omitempty"`
	InStore bool   `json:"in_store,omitempty"`
	// Undone says when and by whom it was undone. Processes says where that worked.
	Undone    *Origin  `json:"undone,omitempty"`
	Processes []Result `json:"processes"`
	// FleetSize counts the processes of the fleet that lists it, if that is known.
	FleetSize int `json:"-"`
	// Unasked counts the processes that an override was sent to, and that this fleet does not know.
	Unasked int `json:"unasked,omitempty"`
	// Asked is when the processes were last asked about a stored change. Processes says
	// how things stood then. For an override, it says how they stand now.
	Asked time.Time `json:"asked,omitzero"`
	// Problem says why a stored change is not in the list that the store keeps.
	Problem string `json:"problem,omitempty"`

	// [Change.Conclude] works out the rest.

	Title  string `json:"title,omitempty"`
	Report []Line `json:"report,omitempty"`
	// Complete means that the change, or its undo, has missed nobody.
	Complete  bool `json:"complete"`
	CanUndo   bool `json:"can_undo"`
	CanRepeat bool `json:"can_repeat"`
}

// Edit is the change of one override, or of one stored value. An empty value is none.
type Edit struct {
	Scope config.Scope `json:"scope"`
	Key   string       `json:"key"`
	From  string       `json:"from,omitempty"`
	To    string       `json:"to,omitempty"`
}

// Result is a change in one process.
type Result struct {
	Process string `json:"process"` // "" for the one that answers
	Fate    Fate   `json:"fate"`
	Reason  string `json:"reason,omitempty"` // why it is not in force, or not undone
	// Effects has the values in force before and after the change, and Restored
	// those before and after its undo.
	Effects  []Effect `json:"effects,omitempty"`
	Restored []Effect `json:"restored,omitempty"`
	// Overrides has the first MaxEdits of the overrides that it set or removed.
	Overrides []Edit `json:"overrides,omitempty"`
	Jobs      int    `json:"jobs,omitempty"` // retried or canceled through this process
}

// MaxEdits bounds [Result.Overrides].
const MaxEdits = 10

// Fate is what has become of a change in one process.
type Fate string

// The fates.
const (
	Arrived   Fate = "arrived"   // it is in force, or for what cannot be undone, it was done
	Unchanged Fate = "unchanged" // it arrived, and found nothing to change
	Hidden    Fate = "hidden"    // the stored value arrived, but something covers it
	Uncertain Fate = "uncertain" // the process does not answer, and may have it
	Missed    Fate = "missed"    // it did not arrive, or was refused
	Absent    Fate = "absent"    // the process has no such command or group
	Lost      Fate = "lost"      // the process has started since
	Left      Fate = "left"      // the process is no longer in the fleet
	Replaced  Fate = "replaced"  // a later change has taken its place
	Undone    Fate = "undone"
)

// Effect is a key's value in force for the change's scope, before and after.
type Effect struct {
	Key  string `json:"key"`
	From string `json:"from"`
	To   string `json:"to"`
	// Differed and Differ count, for a group or "*", the commands with another value before and after.
	Differed int `json:"differed,omitempty"`
	Differ   int `json:"differ,omitempty"`
}

// Effects compares two readings of one scope's settings. It returns the given keys,
// and any other whose value is not the same.
func Effects(before, after Settings, keys []string) (all []Effect) {
	for _, is := range after.Settings {
		was := before.Find(is.Key)
		if was.Key == "" {
			was = is
		}
		if slices.Contains(keys, is.Key) || was.Value != is.Value {
			all = append(all, Effect{is.Key, was.Value, is.Value, len(was.Differing), len(is.Differing)})
		}
	}
	return all
}

// Has reports whether the change has one of the fates in some process.
func (c *Change) Has(fates ...Fate) bool {
	return slices.ContainsFunc(c.Processes, func(r Result) bool { return slices.Contains(fates, r.Fate) })
}

// IsEdit reports whether the action changes settings, and so lasts.
func (a Action) IsEdit() bool { return a == Set || a == Unset }

// Changes is the list of changes, newest first.
type Changes struct {
	Changes []Change `json:"changes"`
	// Since is how far back the list goes. Older changes are in it only while they are in force.
	Since time.Time `json:"since"`
	// More means that the limit has left some out.
	More bool `json:"more,omitempty"`
	// Started is when the handler that answers was made.
	Started time.Time `json:"started"`
	// Missed has the processes, or the store, whose changes could not be read.
	Missed []Miss `json:"missed,omitempty"`
}

// A list of changes keeps the latest KeptChanges, and older ones that are in force
// until it has MaxChanges.
const (
	KeptChanges = 100
	MaxChanges  = 1000
)

// Changed is the answer to a change of settings: its record, and the settings now in force.
type Changed struct {
	Settings
	Change Change `json:"change"`
}

// UnknownChange refuses an ID that is not in the list.
func UnknownChange(id string) error {
	return Refuse(http.StatusNotFound, "unknown change %.64q: it has not arrived, or is older than the list of changes", id)
}

// CheckUndo says why the change cannot be undone, unless it can or has been.
func (c *Change) CheckUndo() error {
	switch {
	case c.CanUndo, c.Undone != nil:
		return nil
	case !c.Action.IsEdit():
		return Refuse(http.StatusConflict, "a %s cannot be undone", c.Action)
	}
	return Refuse(http.StatusConflict, "the change %s is not in force anywhere, so there is nothing to undo", c.ID)
}

// CheckRepeat says why the change must not be sent again, if it must not.
func (c *Change) CheckRepeat() error {
	switch {
	case !c.Action.IsEdit():
		return Refuse(http.StatusConflict, "a %s cannot be repeated: make it anew", c.Action)
	case c.Undone != nil:
		return Refuse(http.StatusConflict, "the change %s has been undone: undo it again, or make it anew", c.ID)
	case c.Has(Replaced), c.Store != "" && !c.InStore:
		return Refuse(http.StatusConflict, "a later change has taken the place of %s: make it anew", c.ID)
	}
	return nil
}
