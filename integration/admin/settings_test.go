package admin_test

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/integration/admin"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const enableRetry = `{"name": "a", "values": {"retry.enabled": "true"}}`

func TestUnsetUncoversEachLevel(t *testing.T) {
	f := newFixture(t)
	c := f.add(spec{Name: "a", Settings: func(s *config.Settings) { s.Timeout.Limit = time.Second }})
	limit := func(settings map[string]adminapi.Setting) []any {
		s := settings["timeout.limit"]
		return []any{s.Value, s.Level, s.Overridden}
	}
	assert.Len(t, get[adminapi.Settings](f, "settings?name=a").Settings, len(config.Keys()))
	assert.Equal(t, []any{"2s", "override for *", true}, limit(f.post("set", `{"name": "*", "values": {"timeout.limit": "2s"}}`)))
	assert.Equal(t, []any{"3s", "override", true}, limit(f.post("set", "\uFEFF"+`{"name": "a", "values": {"Timeout.Limit": " 3 s"}}`+"\r\n")))
	assert.Equal(t, 3*time.Second, c.Settings().Timeout.Limit)
	assert.Equal(t, []any{"2s", "override for *", false}, limit(f.post("unset", `{"name": "a", "keys": ["timeout.limit"]}`)))
	f.post("unset", `{"name": "*"}`)
	assert.Equal(t, []any{"1s", "code", false}, limit(byKey(get[adminapi.Settings](f, "settings?name=a"))))
}

func TestSwitchSaysWhatTheCodeLacks(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "a", Hedge: true})
	settings := byKey(get[adminapi.Settings](f, "settings?name=a"))
	assert.Contains(t, settings["cache.enabled"].Lacks, "Spec.CacheKey")
	assert.Empty(t, settings["hedge.enabled"].Lacks)
	assert.Empty(t, settings["retry.enabled"].Lacks)

	once := f.add(spec{Name: "once", AtMostOnce: true})
	assert.Contains(t, byKey(get[adminapi.Settings](f, "settings?name=once"))["retry.enabled"].Lacks, "Spec.AtMostOnce")
	assert.NoError(t, once.Enable(config.Retry), "runs that were never sent may be retried")
}

func TestSettingsSayWhatLiesBeneathAndBesideAValue(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "db.read", Group: "db"})
	f.add(spec{Name: "db.write", Group: "db"})
	assert.Equal(t, "2s", f.post("set", `{"name": "db", "values": {"timeout.limit": "2s"}}`)["timeout.limit"].Value)
	assert.Equal(t, "2s", f.post("set", `{"name": "db.read", "values": {"timeout.limit": "300ms"}}`)["timeout.limit"].Uncovered)
	group := byKey(get[adminapi.Settings](f, "settings?name=db"))["timeout.limit"]
	assert.Equal(t, []any{"5s", []string{"db.read"}, []string{"300ms"}}, []any{group.Uncovered, group.Differing, group.DifferingValues})
}

func TestCheckReadsAValueAsAChangeWould(t *testing.T) {
	f := newFixture(t)
	assert.Equal(t, "3s", get[adminapi.Checked](f, "check?key=timeout.limit&value=3000ms").Value)
	refused := f.do(http.MethodGet, "api/v1/check?key=timeout.limit&value=3", "")
	assert.Contains(t, decode[adminapi.Problem](f, refused, http.StatusUnprocessableEntity).Error, "needs a unit")
}

func TestChangeForAGroupReachesItsCommands(t *testing.T) {
	f := newFixture(t)
	c := f.add(spec{Name: "db.read", Group: "db"})
	settings := f.post("set", `{"name": "db", "values": {"bulkhead.limit": "7", "timeout.limit": "7s"}}`)
	assert.True(t, settings["bulkhead.limit"].Shared)
	assert.Equal(t, "7s", settings["timeout.limit"].Value)
	assert.Equal(t, 7.0, c.Settings().Timeout.Limit.Seconds())
	assert.Equal(t, 7, c.Settings().Bulkhead.Limit)
}

func TestResetClosesTheCircuitUnlessItIsForced(t *testing.T) {
	f := newFixture(t)
	c := f.add(spec{Name: "a"})
	call(c, 30, errDown)
	require.NotEqual(t, circuit.Closed, c.Stats().Circuit)
	f.post("reset", `{"name": "a"}`)
	assert.Equal(t, circuit.Closed, c.Stats().Circuit)

	f.post("set", `{"name": "a", "values": {"circuit.mode": "force_open", "circuit.enabled": "false"}}`)
	f.post("reset", `{"name": "a"}`)
	d := f.detail("a")
	assert.Equal(t, []string{"open", "force_open"}, []string{d.Circuit, d.CircuitMode})
}

func TestBadRequestsNameTheCauseAndChangeNothing(t *testing.T) {
	f := newFixture(t)
	c := f.add(spec{Name: "users.get", Group: "users"})
	f.post("set", `{"name": "users.get", "values": {"cache.ttl": "9s"}}`)
	before := c.Settings()
	for _, test := range []struct {
		request, body string
		status        int
		reason        string
	}{
		{"POST set", `{"name": "users.get", "values": {"retry.enabled": "on", "timeout.limit": "5"}}`, 422, "needs a unit"},
		{"POST set", `{"name": "users.get", "values": {"timeout.limt": "5s"}}`, 422, `did you mean "timeout.limit"`},
		{"POST set", `{"name": "users", "values": {"timeout.limit": "-5s"}}`, 422, "above zero"},
		{"POST set", `{"name": "users.gte", "values": {"timeout.limit": "5s"}}`, 404, `did you mean "users.get"`},
		{"POST set", `{"name": "users.get", "values": {"retry.max_attempts": 4}}`, 400, "put it in quotes"},
		{"POST set", `{"name": "users.get"}`, 400, "values is empty"},
		{"POST set", `{"name": "` + strings.Repeat("x", adminapi.MaxBody) + `"}`, 413, "at most 65536"},
		{"POST unset", `{"name": "users.get", "key": ["retry.enabled"]}`, 400, `unknown field "key"`},
		{"POST unset", `{"name": "users.get", "keys": ["nope"]}`, 422, "unknown key"},
		{"POST unset", `{"name": "users.get"} {}`, 400, "only one"},
		{"POST unset", `{"name": "users.get"`, 400, "not the expected JSON"},
		{"POST unset", ``, 400, "not the expected JSON"},
		{"POST unset", `null`, 400, "name is missing"},
		{"POST set", `{"name": "users.get", "values": {"endpoints.drained": "ue"}}`, 422, "ue"},
		{"POST set", `{"name": "users.get", "id": "a b", "values": {"retry.enabled": "on"}}`, 400, "letters, digits"},
		{"POST unset", `{"name": "users.get", "values": {"retry.enabled": "on"}}`, 400, "only a set"},
		{"POST undo", `{}`, 400, "id is missing"},
		{"POST repeat", `{"id": "nope"}`, 404, "unknown change"},
		{"POST reset", `{"name": "*"}`, 400, "name one"},
		{"GET unset?name=users.get", ``, 405, "use POST"},
		{"POST status", ``, 405, "use GET"},
		{"GET status?limit=-1", ``, 400, "limit"},
		{"GET status?history=perhaps", ``, 400, "true or false"},
		{"GET status?filter=" + strings.Repeat("x", 600), ``, 400, "at most 512"},
		{"GET feed?name=50%", ``, 400, "percent-encode"},
		{"GET feed?name=nope", ``, 404, "unknown command"},
		{"GET command", ``, 400, "name is missing"},
		{"GET events?kind=TimeOut", ``, 400, `did you mean "TimedOut"`},
		{"GET nothing", ``, 404, "unknown path"},
	} {
		method, path, _ := strings.Cut(test.request, " ")
		assert.Contains(t, decode[adminapi.Problem](f, f.do(method, "api/v1/"+path, test.body), test.status).Error, test.reason)
	}
	assert.Equal(t, before, c.Settings())
}

func TestWhoMayChange(t *testing.T) {
	onCall := func(r *http.Request) (string, error) {
		if r.Header.Get("X-Team") != "on-call" {
			return "", errors.New("you are not on call")
		}
		return "operator", nil
	}
	withToken, both := admin.Options{Token: token}, admin.Options{Token: token, Authorize: onCall}
	for name, test := range map[string]struct {
		options admin.Options
		headers []string
		status  int
	}{
		"nobody by default":      {admin.Options{}, nil, 403},
		"a blank token is none":  {admin.Options{Token: " \n"}, []string{"Authorization", "Bearer "}, 403},
		"the token":              {withToken, nil, 200},
		"a token from a file":    {admin.Options{Token: token + "\r\n"}, []string{"Authorization", "bearer " + token}, 200},
		"no token":               {withToken, []string{"Authorization", ""}, 401},
		"part of the token":      {withToken, []string{"Authorization", "Bearer " + token[:3]}, 401},
		"the function agrees":    {admin.Options{Authorize: onCall}, []string{"X-Team", "on-call"}, 200},
		"the function refuses":   {admin.Options{Authorize: onCall}, nil, 403},
		"only the token of both": {both, nil, 403},
		"only the function":      {both, []string{"X-Team", "on-call", "Authorization", ""}, 401},
		"another site":           {withToken, []string{"Sec-Fetch-Site", "cross-site"}, 403},
		"a sibling site":         {withToken, []string{"Sec-Fetch-Site", "same-site"}, 403},
		"another origin":         {withToken, []string{"Origin", "http://other.example"}, 403},
		"the page itself":        {withToken, []string{"Sec-Fetch-Site", "same-origin"}, 200},
		"a form":                 {withToken, []string{"Content-Type", "text/plain"}, 415},
		"JSON with a charset":    {withToken, []string{"Content-Type", "Application/JSON; charset=utf-8"}, 200},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixtureWith(t, command.NewRegistry(), test.options)
			c := f.add(spec{Name: "a"})
			assert.Equal(t, test.status, f.do(http.MethodPost, "api/v1/set", enableRetry, test.headers...).Code)
			assert.Equal(t, test.status == http.StatusOK, c.Settings().Retry.Enabled)
			for _, action := range []string{"unset", "reset"} {
				assert.Equal(t, test.status, f.do(http.MethodPost, "api/v1/"+action, `{"name": "a"}`, test.headers...).Code)
			}
			assert.Equal(t, http.StatusOK, f.do(http.MethodGet, "api/v1/status", "", test.headers...).Code)
		})
	}
}

func TestAccessSaysWhyNot(t *testing.T) {
	f := newFixture(t)
	assert.Equal(t, adminapi.Access{CanChange: true, UsesToken: true}, get[adminapi.Access](f, "access"))
	assert.Equal(t, adminapi.Access{UsesToken: true, Reason: "the token is wrong"},
		decode[adminapi.Access](f, f.do(http.MethodGet, "api/v1/access", "", "Authorization", "Bearer old"), http.StatusOK))
}

func TestEachChangeIsLoggedAndDenialsCannotFlood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		f := newFixtureWith(t, command.NewRegistry(), admin.Options{
			Token: token, Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Authorize: func(*http.Request) (string, error) { return "operator", nil },
		})
		f.add(spec{Name: "a"})
		f.post("set", enableRetry)
		f.post("unset", `{"name": "a"}`)
		f.post("reset", `{"name": "a"}`)
		f.do(http.MethodPost, "api/v1/set", `{"name": "a", "values": {"retry.enabled": "two\nlines"}}`)
		for range 100 {
			f.do(http.MethodPost, "api/v1/set", enableRetry, "Authorization", "Bearer mistyped")
		}
		lines := strings.Split(strings.TrimSpace(log.String()), "\n")
		require.Len(t, lines, 5)
		assert.Contains(t, lines[0], `user=operator action=set name=a asked="retry.enabled=true" changed="In force: retry.enabled false → true"`)
		assert.Contains(t, lines[1], `action=unset name=a asked="all overrides" changed="In force: retry.enabled true → false"`)
		assert.Contains(t, lines[2], "action=reset")
		assert.Contains(t, lines[3], "change refused")
		assert.Contains(t, lines[4], "change denied")
		assert.NotRegexp(t, token+"|mistyped", log.String())
	})
}

func TestBodyThatNeverEndsIsGivenUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		body, writer := io.Pipe()
		defer writer.Close()
		go func() { _, _ = io.WriteString(writer, `{"name":`) }()
		r, err := http.NewRequest(http.MethodPost, "http://localhost/api/v1/set", body)
		require.NoError(t, err)
		r.Header = http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + token}}
		began := time.Now()
		response, err := f.serve(&http.Server{}).Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		assert.Equal(t, http.StatusBadRequest, response.StatusCode)
		assert.Equal(t, 10*time.Second, time.Since(began))
	})
}

func TestUnsetOnAMemberLeavesWhatItsGroupSet(t *testing.T) {
	f := newFixture(t)
	f.add(spec{Name: "db", Group: "db"})
	f.add(spec{Name: "db.read", Group: "db"})
	f.post("set", `{"name": "db.read", "values": {"timeout.limit": "300ms"}}`)
	limit := f.post("set", `{"name": "db", "is_group": true, "values": {"timeout.limit": "2s", "circuit.mode": "force_open"}}`)["timeout.limit"]
	assert.Equal(t, []any{"2s", true, []string{"db.read"}}, []any{limit.Value, limit.Overridden, limit.Differing})
	for _, name := range []string{"db.read", "db"} {
		settings := f.post("unset", `{"name": "`+name+`"}`)
		for key, value := range map[string]string{"timeout.limit": "2s", "circuit.mode": "force_open"} {
			s := settings[key]
			assert.Equal(t, []any{value, "group override", config.Scope{Name: "db", IsGroup: true}, false}, []any{s.Value, s.Level, s.SetFor, s.Overridden})
		}
	}
	assert.Len(t, get[adminapi.Settings](f, "settings?name=db&is_group=true").Overrides, 2)
}
