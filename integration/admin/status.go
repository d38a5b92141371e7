package admin

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/integration/internal/catalog"
)

const maxFilter = 512

type statusQuery struct {
	filter                         adminapi.Filter
	only                           []string // the commands to describe, in place of offset and limit
	offset, limit                  int
	history, catalog, names, parts bool
	since                          time.Time // the history need only have the steps that end from then on
}

func parseStatusQuery(query url.Values) (q statusQuery, err error) {
	filter := query.Get("filter")
	if len(filter) > maxFilter {
		return q, adminapi.Refuse(http.StatusBadRequest, "filter has %d bytes: use at most %d", len(filter), maxFilter)
	}
	q.filter = adminapi.ParseFilter(filter)
	if q.history, err = switchParam(query, "history"); err != nil {
		return q, err
	}
	if q.catalog, err = switchParam(query, "catalog"); err != nil {
		return q, err
	}
	if q.names, err = switchParam(query, "names"); err != nil {
		return q, err
	}
	if q.parts, err = switchParam(query, "parts"); err != nil {
		return q, err
	}
	if text := query.Get("since"); text != "" {
		if q.since, err = time.Parse(time.RFC3339, text); err != nil {
			return q, adminapi.Refuse(http.StatusBadRequest, "since: %.64q is not allowed: use a time such as 2027-01-02T03:04:05Z", text)
		}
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
		return false, adminapi.Refuse(http.StatusBadRequest, "%s: %.32q is not allowed: use true or false", name, query.Get(name))
	}
	return on, nil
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
func (h *handler) status(_ context.Context, query url.Values) (adminapi.Status, error) {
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
		v             = vitals{reader: h.reg.StatsReader()}
	)
	for _, health := range adminapi.WorstFirst {
		summary.Health[health] = 0
	}
	for _, name := range names {
		h.history.examine(&v, name, now)
		verdict := v.verdict()
		summary.Health[verdict.Health]++
		calls, errors = calls+v.rate(), errors+v.rate()*v.lately.ErrorRate()
		if q.filter.Matches(name, v.Group) {
			matched = append(matched, entry{name, verdict.Rank()})
		}
	}
	summary.Rate = adminapi.Round(calls, 100)
	if calls > 0 {
		summary.ErrorRate = adminapi.Round(errors/calls, 1e4)
	}
	if q.history {
		summary.History = h.history.series(&h.history.total, q.since, false)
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
			commands[i].History = h.history.series(v.track, q.since, false)
		}
		if q.parts {
			commands[i].Parts = v.parts()
		}
	}
	status := adminapi.Status{
		Time: now, Started: h.history.began, AllowsChaos: h.reg.AllowsChaos(), HasJobs: h.options.Jobs != nil,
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

func (h *handler) detail(_ context.Context, query url.Values) (adminapi.Detail, error) {
	name, now := query.Get("name"), time.Now()
	if _, err := h.reg.Settings(name); err != nil {
		return adminapi.Detail{}, cmp.Or(requireName(name), err)
	}
	parts, err := switchParam(query, "parts")
	if err != nil {
		return adminapi.Detail{}, err
	}
	v := vitals{reader: h.reg.StatsReader()}
	h.history.examine(&v, name, now)
	d := adminapi.Detail{Command: h.describe(&v, make(groupValues)), Time: now, Totals: make(map[string]uint64)}
	d.WorstPartitions = v.worstPartitions()
	d.History = h.history.series(v.track, time.Time{}, true)
	if parts {
		d.Parts = v.parts()
	}
	for kind := range events.NumKinds {
		if n := v.Count(kind); n > 0 {
			d.Totals[kind.String()] = n
		}
	}
	return d, nil
}
