package operate

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

// statusNotes says what is out of the ordinary.
func statusNotes(c adminapi.Command, catalog *adminapi.Catalog) string {
	notes := spreadNotes(c)
	if t := c.Trouble; t != nil {
		notes = append(notes, fmt.Sprintf("%s since %s", impactText(c), t.Since.Local().Format(time.TimeOnly)))
	}
	if v, ok := c.Stats[adminapi.StatShedding]; ok {
		notes = append(notes, "shedding "+percentText(v.Number))
	}
	for _, st := range catalog.Stats {
		switch v, ok := c.Stats[st.Key]; {
		case ok && st.Note != "":
			notes = append(notes, strings.ReplaceAll(st.Note, "{}", valueText(st.Unit, v)))
		case st.Reason && v.Number > 0:
			notes = append(notes, fmt.Sprintf("%s%s: %s", strings.ToLower(st.Title), whereText(v), v.Text))
		}
	}
	for _, kind := range catalog.Kinds {
		if rate := c.Recent[kind.Name]; kind.Note != "" && rate > 0 {
			notes = append(notes, fmt.Sprintf("%s %.1f/s", kind.Note, rate))
		}
	}
	if c.Trouble != nil && c.Trouble.Error != nil {
		last := c.Trouble.Error
		notes = append(notes, fmt.Sprintf("error at %s: %s", last.Time.Local().Format(time.TimeOnly), redact.Clip(last.Error, 100)))
	}
	return strings.Join(notes, ", ")
}

// impactText says what the callers of a troubled command notice.
func impactText(c adminapi.Command) string {
	switch {
	case c.Trouble.Callers == adminapi.Covered:
		return "callers get fallbacks"
	case c.Trouble.Callers == adminapi.Unaffected:
		return "callers unaffected"
	case c.Outcomes.GaveUp+c.Outcomes.Failed == 0:
		return "calls do not get through"
	case c.Outcomes.GaveUp > c.Outcomes.Failed:
		return "callers give up"
	}
	return "callers get errors"
}

// printDetails lists the statistics that have a title, for each command.
func printDetails(w io.Writer, commands []adminapi.Command, catalog *adminapi.Catalog) error {
	rows := [][]string{{"COMMAND", "STATISTIC", "VALUE"}}
	for _, c := range commands {
		for _, st := range catalog.Stats {
			if v, ok := c.Stats[st.Key]; ok && st.Title != "" {
				rows = append(rows, []string{c.Name, st.Title + whereText(v), valueText(st.Unit, v)})
			}
		}
	}
	if len(rows) == 1 {
		return nil
	}
	fmt.Fprintln(w)
	return cli.PrintRows(w, rows)
}

// whereText says when a value is from, and from where if there are several places.
func whereText(v adminapi.Value) (text string) {
	if v.Partition != "" {
		text += " for " + v.Partition
	}
	if v.Process != "" {
		text += " on " + v.Process
	}
	if !v.Time.IsZero() {
		text += " at " + v.Time.Local().Format(time.TimeOnly)
	}
	return text
}

func valueText(unit adminapi.Unit, v adminapi.Value) string {
	switch {
	case unit == adminapi.Text:
		return v.Text
	case unit == adminapi.Seconds:
		return millisText(v.Number * 1000)
	case unit == adminapi.Share && v.Number >= 0.001 && v.Number < 0.0995:
		return fmt.Sprintf("%.1f%%", v.Number*100)
	case unit == adminapi.Share:
		return percentText(v.Number)
	case strings.HasSuffix(string(unit), "/s"):
		return strconv.FormatFloat(math.Round(v.Number*1000)/1000, 'f', -1, 64) + "/s"
	}
	return strconv.FormatFloat(v.Number, 'f', 0, 64)
}
