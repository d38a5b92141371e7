// Package oldadmin stands in for the admin API of the first release, which a fleet
// has beside today's during a rolling upgrade.
package oldadmin

import (
	"bytes"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"

	"github.com/resilient/resilient/integration/admin/adminapi"
)

// What the first release has, and the fields of answers that it does not.
var (
	paths       = strings.Fields("status command settings feed events access set unset reset")
	parameters  = strings.Fields("filter offset limit history name kind")
	bodyFields  = strings.Fields("name values keys")
	laterFields = strings.Fields(`started names catalog has_jobs outcomes trouble had_errors last_call stats parts
		members overrides receipt set_for uncovered differing differing_values auto reason flaps latest ongoing continued`)
)

// Wrap makes today's handler take and give only what the first release did.
func Wrap(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, path, _ := strings.Cut(r.URL.Path, "api/v1/")
		if !slices.Contains(paths, path) {
			refuse(w, http.StatusNotFound, "unknown path "+r.URL.Path)
			return
		}
		query := r.URL.Query()
		maps.DeleteFunc(query, func(key string, _ []string) bool { return !slices.Contains(parameters, key) })
		r.URL.RawQuery = query.Encode()
		if path == "events" {
			handler.ServeHTTP(anonymous{w}, r)
			return
		}
		body, _ := io.ReadAll(r.Body)
		var fields map[string]json.RawMessage
		_ = json.Unmarshal(body, &fields) // the handler refuses what is malformed
		for field := range fields {
			if !slices.Contains(bodyFields, field) {
				refuse(w, http.StatusBadRequest, `the body is not the expected JSON object: json: unknown field "`+field+`"`)
				return
			}
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		recorded := httptest.NewRecorder()
		handler.ServeHTTP(recorded, r)
		var answer any
		_ = json.Unmarshal(recorded.Body.Bytes(), &answer) // every answer of the API is JSON
		strip(answer)
		w.WriteHeader(recorded.Code)
		_ = json.NewEncoder(w).Encode(answer)
	})
}

func refuse(w http.ResponseWriter, status int, text string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(adminapi.Problem{Error: text})
}

func strip(value any) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			strip(item)
		}
	case map[string]any:
		maps.DeleteFunc(value, func(field string, _ any) bool { return slices.Contains(laterFields, field) })
		for _, item := range value {
			strip(item)
		}
	}
}

// anonymous keeps a stream from naming its instance.
type anonymous struct{ http.ResponseWriter }

func (w anonymous) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w anonymous) Header() http.Header {
	header := w.ResponseWriter.Header()
	header.Del(adminapi.InstanceHeader)
	return header
}
