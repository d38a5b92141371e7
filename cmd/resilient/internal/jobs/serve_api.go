package jobs

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/durable/repeat"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

const maxServeRequest = 32 << 10 // bytes of the headers, and of the body

// serveAPI is the HTTP side of serve. Its errors quote no parameter.
type serveAPI struct {
	queue        *durable.Queue
	repeater     *repeat.Repeater
	plan         repeat.Plan // without its requests
	attemptLimit int
}

func (a *serveAPI) handler(token string) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /jobs", a.start)
	mux.HandleFunc("GET /jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		job, err := a.get(r.Context(), r.PathValue("id"))
		writeJob(w, job, err)
	})
	mux.HandleFunc("DELETE /jobs/{id}", func(w http.ResponseWriter, r *http.Request) {
		job, err := a.get(r.Context(), r.PathValue("id"))
		if err == nil {
			job, err = a.queue.Cancel(r.Context(), job.ID)
		}
		writeJob(w, job, err)
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, right := adminapi.CheckBearer(r, token); !right {
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, http.StatusUnauthorized, errors.New("send the header Authorization: Bearer TOKEN, with the server's token"))
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, maxServeRequest)
		mux.ServeHTTP(w, r)
	})
}

var servedID = regexp.MustCompile(`^[A-Za-z0-9][\w.:-]{0,127}$`)

func (a *serveAPI) get(ctx context.Context, id string) (durable.Job, error) {
	if !servedID.MatchString(id) {
		return durable.Job{}, durable.ErrNotFound
	}
	job, err := a.queue.Get(ctx, id)
	if errors.Is(err, durable.ErrNotFound) || err == nil && job.Kind != servedKind {
		return durable.Job{}, durable.ErrNotFound
	}
	return job, err
}

func (a *serveAPI) start(w http.ResponseWriter, r *http.Request) {
	id, plan, err := a.read(r)
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		writeError(w, http.StatusRequestEntityTooLarge, fmt.Errorf("the body may have at most %d KiB", maxServeRequest>>10))
		return
	} else if err != nil {
		writeError(w, http.StatusBadRequest, err)
		return
	}
	if err := a.enqueue(r.Context(), id, plan); err != nil {
		writeJob(w, durable.Job{}, err)
		return
	}
	w.Header().Set("Location", "/jobs/"+id)
	writeJSON(w, http.StatusAccepted, map[string]string{"id": id})
}

// enqueue completes what was asked with the server's flags. For a known id it takes
// those that were stored, so that only the caller's parameters can conflict.
func (a *serveAPI) enqueue(ctx context.Context, id string, asked repeat.Plan) error {
	submit := func(plan repeat.Plan) error {
		plan.Until, plan.Then, plan.MaxAttempts = asked.Until, asked.Then, cmp.Or(asked.MaxAttempts, plan.MaxAttempts)
		return a.repeater.Enqueue(ctx, id, plan)
	}
	conflict := submit(a.plan)
	if !errors.Is(conflict, durable.ErrConflict) {
		return conflict
	}
	job, err := a.get(ctx, id)
	if err != nil && !errors.Is(err, durable.ErrNotFound) {
		return err
	}
	if stored, err := repeat.PlanOf(job); err == nil {
		return submit(stored)
	}
	return conflict
}

// read returns a plan with nothing but the caller's parameters.
func (a *serveAPI) read(r *http.Request) (id string, plan repeat.Plan, err error) {
	params, err := serveParameters(r)
	if err != nil {
		return "", plan, err
	}
	for name, values := range params {
		if name != "link" && name != "finalLink" && name != "maxAttempts" && name != "id" {
			return "", plan, errors.New("the parameters are link, finalLink, maxAttempts and id: percent-encode the links, and send JSON as application/json")
		}
		if len(values) > 1 {
			return "", plan, fmt.Errorf("%s is given more than once", name)
		}
	}
	id = cmp.Or(params.Get("id"), newJobID())
	if !servedID.MatchString(id) {
		return "", plan, errors.New("id: use up to 128 letters, digits and . _ : -, beginning with a letter or digit")
	}
	if text := params.Get("maxAttempts"); text != "" {
		plan.MaxAttempts, err = strconv.Atoi(text)
		if err != nil || plan.MaxAttempts < 1 || plan.MaxAttempts > a.attemptLimit {
			return "", plan, fmt.Errorf("maxAttempts: use a whole number from 1 to %d", a.attemptLimit)
		}
	}
	plan.Until.URL = params.Get("link")
	if err := plan.Validate(); err != nil {
		return "", plan, fmt.Errorf("link: %w", err)
	}
	plan.Then.URL = params.Get("finalLink")
	if err := plan.Validate(); err != nil {
		return "", plan, fmt.Errorf("finalLink: %s", strings.TrimPrefix(err.Error(), "then: "))
	}
	return id, plan, nil
}

// serveParameters joins those of the query and of the body, which is JSON or else a form.
func serveParameters(r *http.Request) (url.Values, error) {
	// The body is often a file, which an editor may have saved with a byte order mark.
	body, err := io.ReadAll(transform.NewReader(r.Body, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(body) {
		return nil, errors.New("the body is not UTF-8")
	}
	body = bytes.TrimSpace(body)
	form, fields := r.URL.RawQuery, map[string]json.RawMessage{}
	if media, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); media != "application/json" {
		form += "&" + string(body)
	} else if len(body) > 0 && json.Unmarshal(body, &fields) != nil {
		return nil, errors.New("the body is not a JSON object")
	}
	params, err := url.ParseQuery(form)
	if err != nil {
		return nil, errors.New("the parameters cannot be read: percent-encode the links, and send a form or application/json")
	}
	for name, value := range fields {
		var text string
		var number json.Number // a float64 would round a long id to that of another job
		switch {
		case string(value) == "null":
		case json.Unmarshal(value, &text) == nil:
			params.Add(name, text)
		case json.Unmarshal(value, &number) == nil:
			params.Add(name, strings.TrimSuffix(number.String(), ".0"))
		default:
			return nil, errors.New("each parameter must be a string or a number")
		}
	}
	return params, nil
}

func writeJob(w http.ResponseWriter, job durable.Job, err error) {
	switch {
	case err == nil:
		writeJSON(w, http.StatusOK, showJob(job).withoutPayloads())
	case errors.Is(err, repeat.ErrNotAllowed):
		writeError(w, http.StatusForbidden, err)
	case errors.Is(err, durable.ErrNotFound):
		writeError(w, http.StatusNotFound, err)
	case errors.Is(err, durable.ErrConflict), errors.Is(err, durable.ErrWrongState):
		writeError(w, http.StatusConflict, err)
	default:
		writeError(w, http.StatusServiceUnavailable, err)
	}
}

func writeError(w http.ResponseWriter, status int, err error) {
	writeJSON(w, status, map[string]string{"error": err.Error()})
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // the caller has gone
}
