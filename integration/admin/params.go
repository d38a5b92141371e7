package admin

import (
	"cmp"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

const maxFilter = 512

// params reads the parameters of a query, and keeps the first error.
type params struct {
	url.Values
	err error
}

// parseQuery refuses what URL.Query would silently leave out.
func parseQuery(r *http.Request) (*params, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, adminapi.Refuse(http.StatusBadRequest, "the query is malformed (%v): percent-encode its values", err)
	}
	return &params{Values: query}, nil
}

func (p *params) refuse(key, advice string) {
	p.err = cmp.Or(p.err, adminapi.Refuse(http.StatusBadRequest, "%s: %.32q is not allowed: use %s", key, p.Get(key), advice))
}

func (p *params) name() string {
	if p.Get("name") == "" {
		p.err = cmp.Or(p.err, adminapi.ErrNoName)
	}
	return p.Get("name")
}

func (p *params) text(key string, most int) string {
	if len(p.Get(key)) > most {
		p.refuse(key, "at most "+strconv.Itoa(most)+" bytes")
		return ""
	}
	return p.Get(key)
}

func (p *params) on(key string) bool {
	on, err := strconv.ParseBool(cmp.Or(p.Get(key), "false"))
	if err != nil {
		p.refuse(key, "true or false")
	}
	return on
}

func (p *params) count(key string, otherwise int) int {
	n, err := strconv.Atoi(cmp.Or(p.Get(key), strconv.Itoa(otherwise)))
	if err != nil || n < 0 {
		p.refuse(key, "a whole number from 0")
	}
	return n
}

func (p *params) time(key string) time.Time {
	t, err := time.Parse(time.RFC3339, p.Get(key))
	if err != nil && p.Get(key) != "" {
		p.refuse(key, "a time such as 2027-01-02T03:04:05Z")
	}
	return t
}
