package adminapi

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/resilient/resilient/config"
)

// Line is a sentence of a change's report. Its tone is Warn if it needs attention.
type Line struct {
	Text string `json:"text"`
	Tone Tone   `json:"tone"`
}

// Conclude works out what can be done with the change, and words it for people.
// Processes with the same result share a line.
func (c *Change) Conclude() {
	slices.SortStableFunc(c.Processes, func(a, b Result) int { return cmp.Compare(a.Process, b.Process) })
	c.CanUndo = c.Action.IsEdit() && (c.InStore || c.Has(Arrived, Hidden, Uncertain))
	current := c.Undone == nil && !c.Has(Replaced) && (c.Store == "" || c.InStore)
	c.CanRepeat = c.Action.IsEdit() && current && c.Has(Hidden, Uncertain, Missed, Absent, Lost)
	c.Title, c.Report = c.title(), c.storeLines()

	type words struct {
		verdict, detail string
		tone            Tone
	}
	var order []words
	names := make(map[words][]string)
	for _, r := range c.Processes {
		w := words{detail: c.detail(r)}
		w.verdict, w.tone = c.verdict(r.Fate)
		if names[w] == nil {
			order = append(order, w)
		}
		names[w] = append(names[w], r.Process)
	}
	for _, w := range order {
		text := w.verdict + c.where(names[w])
		if w.detail != "" {
			text += ": " + w.detail
		}
		c.Report = append(c.Report, Line{text, w.tone})
	}
	c.Report = append(c.Report, c.unaskedLines()...)
	c.Complete = !slices.ContainsFunc(c.Report, func(l Line) bool { return l.Tone == Warn })
	if c.Processes == nil {
		c.Processes = []Result{}
	}
}

// ScopeName words a scope.
func ScopeName(s config.Scope) string {
	switch {
	case s.Name == EveryCommand:
		return "all commands"
	case s.IsGroup:
		return "group " + s.Name
	}
	return s.Name
}

func (c *Change) title() string {
	var what string
	switch c.Action {
	case Set:
		var values []string
		for _, key := range c.Named() {
			values = append(values, key+" to "+c.Values[key])
		}
		what = "set " + strings.Join(values, ", ")
	case Unset:
		what = "unset " + cmp.Or(Some(c.Keys, 5), "every key")
	case Reset:
		what = "reset the circuit"
	case Pause, Resume:
		return fmt.Sprintf("%s: %s its jobs", c.Name, c.Action)
	default:
		if c.State != "" {
			return fmt.Sprintf("%s: %s all %s jobs", c.Name, c.Action, c.State)
		}
		return fmt.Sprintf("job %s: %s", c.Name, c.Action)
	}
	if c.Everywhere {
		what += " everywhere"
	}
	if c.PartOf != "" {
		what += ", for the stored change " + c.PartOf
	}
	return ScopeName(c.Scope) + ": " + what
}

func (c *Change) storeLines() (lines []Line) {
	switch {
	case c.Store == "":
		return nil
	case c.InStore:
		lines = append(lines, Line{"Stored in " + c.Store + ": " + describeEdits(c.Stored), Good})
	case c.Undone != nil:
		lines = append(lines, Line{"Taken back in " + c.Store, Good})
	default:
		lines = append(lines, Line{"No longer in " + c.Store, Info})
	}
	if len(c.Processes) == 0 {
		lines = append(lines, Line{"No process was asked, so it is not known where this is in force", Info})
	}
	if c.Problem != "" {
		lines = append(lines, Line{"Not in the list of changes that " + c.Store + " keeps: " + c.Problem, Warn})
	}
	return lines
}

func (c *Change) unaskedLines() []Line {
	text := fmt.Sprintf("Not asked: %d of the %d processes that it was sent to", c.Unasked, c.Sent)
	switch {
	case c.Unasked == 0:
		return nil
	case c.Undone != nil:
		return []Line{{text + ", which may still have it", Warn}}
	}
	return []Line{{text, Info}}
}

var verdicts = map[Fate]Line{
	Arrived: {"In force", Good}, Unchanged: {"Nothing to change", Info}, Hidden: {"Covered", Warn},
	Uncertain: {"Uncertain", Warn}, Missed: {"Missed", Warn}, Absent: {"Missed", Warn}, Lost: {"Lost", Warn},
	Left: {"Ended", Info}, Replaced: {"No longer in force", Info}, Undone: {"Undone", Good},
}

func (c *Change) verdict(fate Fate) (string, Tone) {
	v := cmp.Or(verdicts[fate], Line{string(fate), Warn})
	switch {
	case fate == Arrived && !c.Action.IsEdit():
		return "Done", Good
	case fate == Absent && c.Action != Set: // there was nothing to remove or reset
		return verdicts[Unchanged].Text, Info
	case fate == Lost && c.Has(Replaced) && !c.CanUndo: // nobody wants it back
		return v.Text, Info
	case c.Undone == nil:
	case fate == Arrived, fate == Hidden:
		return "Not undone", Warn
	case fate == Uncertain:
		return "Perhaps not undone", Warn
	case v.Tone == Warn:
		return "Nothing to undo", Info
	}
	return v.Text, v.Tone
}

func (c *Change) where(names []string) string {
	switch {
	case len(names) == 1 && names[0] == "":
		return ""
	case len(names) >= max(len(c.Processes)+c.Unasked, c.FleetSize, 2):
		return fmt.Sprintf(" in all %d processes", len(names))
	}
	return " in " + Some(names, 4)
}

func (c *Change) detail(r Result) string {
	var parts []string
	effects := r.Effects
	if r.Fate == Undone {
		effects = r.Restored
	}
	if r.Reason != "" {
		parts = append(parts, r.Reason)
	}
	if r.Fate == Arrived || r.Fate == Undone || r.Fate == Replaced {
		for _, e := range effects {
			parts = append(parts, e.String())
		}
	}
	// The effects already tell of the overrides that a change has set or removed for its own scope.
	others := slices.DeleteFunc(slices.Clone(r.Overrides), func(e Edit) bool { return c.Store == "" && e.Scope == c.Scope })
	if r.Fate == Arrived && len(others) > 0 {
		parts = append(parts, "overrides "+describeEdits(others))
	}
	if c.State != "" {
		parts = append(parts, plural(r.Jobs, "job"))
	}
	return strings.Join(parts, "; ")
}

// String words the effect.
func (e Effect) String() string {
	text := fmt.Sprintf("%s %s → %s", e.Key, e.From, e.To)
	if e.From == e.To {
		text = e.Key + " is " + e.To
	}
	switch {
	case e.Differ > 0:
		text += ", with another value in " + plural(e.Differ, "command")
	case e.Differed > 0:
		text += ", now also for the " + plural(e.Differed, "command") + " that differed"
	}
	return text
}

func describeEdits(edits []Edit) string {
	var each []string
	for _, e := range edits {
		each = append(each, fmt.Sprintf("%s for %s %s → %s", e.Key, ScopeName(e.Scope), cmp.Or(e.From, "unset"), cmp.Or(e.To, "unset")))
	}
	return Some(each, 3)
}

// Some lists at most so many names, and counts the rest.
func Some(names []string, most int) string {
	if len(names) <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
