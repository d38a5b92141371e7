package admin

import (
	"cmp"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/ops/catalog"
)

const maxFilter = 512

type statusQuery struct {
	words                   []string
	only                    []string // the commands to describe, in place of offset and limit
	offset, limit           int
	history, catalog, names bool
}

func parseStatusQuery(query url.Values) (q statusQuery, err error) {
	filter := query.Get("filter")
	if len(filter) > maxFilter {
		return q, refuse(http.StatusBadRequest, "filter has %d bytes: use at most %d", len(filter), maxFilter)
	}
	q.words = strings.Fields(strings.ToLower(filter))
	if q.history, err = switchParam(query, "history"); err != nil {
		return q, err
	}
	if q.catalog, err = switchParam(query, "catalog"); err != nil {
		return q, err
	}
	if q.names, err = switchParam(query, "names"); err != nil {
		return q, err
	}
	q.only = query["name"]
	if q.offset, err = countParam(query, "offset", 0); err == nil {
		q.limit, err = countParam(query, "limit", math.MaxInt)
	}
	return q, err
}

func switchParam(query url.Values, name string) (bool, error) {
	on, err := strconv.ParseBool(cmp.Or(query.Get(name), "false"))
	if err != nil {
		return false, refuse(http.StatusBadRequest, "%s: %.32q is not allowed: use true or false", name, query.Get(name))
	}
	return on, nil
}

func (q *statusQuery) matches(name, group string) bool {
	if len(q.words) == 0 {
		return true
	}
	text := strings.ToLower(name + " " + group)
	return !slices.ContainsFunc(q.words, func(word string) bool { return !strings.Contains(text, word) })
}

// choose returns the commands to describe, from all that matched.
func (q *statusQuery) choose(ranked []string) []string {
	if len(q.only) == 0 {
		page := ranked[min(q.offset, len(ranked)):]
		return page[:min(q.limit, len(page))]
	}
	unchosen := make(map[string]bool, len(ranked))
	for _, name := range ranked {
		unchosen[name] = true
	}
	var chosen []string
	for _, name := range q.only {
		if unchosen[name] {
			chosen, unchosen[name] = append(chosen, name), false
		}
	}
	return chosen
}

// status ranks every command, then describes only those that were asked for.
func (h *handler) status(query url.Values) (adminapi.Status, error) {
	q, err := parseStatusQuery(query)
	if err != nil {
		return adminapi.Status{}, err
	}
	type entry struct {
		name string
		rank int
	}
	var (
		now, names    = time.Now(), h.reg.Names()
		matched       = make([]entry, 0, len(names))
		summary       = adminapi.Summary{Commands: len(names), Health: make(map[adminapi.Health]int)}
		calls, errors float64 // a second
		v             vitals
	)
	for _, health := range adminapi.WorstFirst {
		summary.Health[health] = 0
	}
	for _, name := range names {
		h.history.examine(&v, name, now)
		verdict := v.verdict()
		summary.Health[verdict.Health]++
		calls, errors = calls+v.rate(), errors+v.rate()*v.lately.ErrorRate()
		if q.matches(name, v.Group) {
			matched = append(matched, entry{name, verdict.Rank()})
		}
	}
	summary.Rate = rounded(calls, 100)
	if calls > 0 {
		summary.ErrorRate = rounded(errors/calls, 1e4)
	}
	if q.history {
		summary.History = h.history.series(&h.history.total, false)
	}
	slices.SortStableFunc(matched, func(a, b entry) int { return cmp.Compare(a.rank, b.rank) })

	ranked := make([]string, len(matched))
	for i := range matched {
		ranked[i] = matched[i].name
	}
	page := q.choose(ranked)
	commands := make([]adminapi.Command, len(page))
	groups := make(groupValues)
	for i, name := range page {
		h.history.examine(&v, name, now)
		commands[i] = h.describe(&v, groups)
		if q.history {
			commands[i].History = h.history.series(v.track, false)
		}
	}
	status := adminapi.Status{
		Time: now, Started: h.history.began, AllowsChaos: h.reg.AllowsChaos(),
		Summary: summary, Matched: len(matched), Commands: commands,
	}
	if q.names {
		status.Names = ranked
	}
	if q.catalog {
		status.Catalog = catalog.Describe()
	}
	return status, nil
}

func (h *handler) detail(query url.Values) (adminapi.Detail, error) {
	name, now := query.Get("name"), time.Now()
	if _, err := h.reg.Settings(name); err != nil {
		return adminapi.Detail{}, cmp.Or(requireName(name), err)
	}
	var v vitals
	h.history.examine(&v, name, now)
	d := adminapi.Detail{Command: h.describe(&v, make(groupValues)), Time: now, Totals: make(map[string]uint64)}
	d.WorstPartitions = v.worstPartitions()
	d.History = h.history.series(v.track, true)
	for kind := range events.NumKinds {
		if n := v.Count(kind); n > 0 {
			d.Totals[kind.String()] = n
		}
	}
	return d, nil
}
