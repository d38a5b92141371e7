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
	if c.UnhealthyPartitions > 0 {
		notes = append(notes, fmt.Sprintf("%d of %d partitions unhealthy", c.UnhealthyPartitions, c.Partitions))
	}
	if c.Shedding > 0 {
		notes = append(notes, "shedding "+percentText(c.Shedding))
	}
	for _, st := range catalog.Stats {
		if v := c.Stats[st.Key]; st.Note != "" && (v.Number > 0 || v.Text != "") {
			notes = append(notes, strings.ReplaceAll(st.Note, "{}", valueText(st.Unit, v)))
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
				rows = append(rows, []string{c.Name, st.Title, valueText(st.Unit, v)})
			}
		}
	}
	if len(rows) == 1 {
		return nil
	}
	fmt.Fprintln(w)
	return cli.PrintRows(w, rows)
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
