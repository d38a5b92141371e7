package admin

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

// patience is how long a client may take to send a body, or to take a line of a stream.
const patience = 10 * time.Second

// writeProblem answers with err, which is a refusal or comes from the registry.
func writeProblem(w http.ResponseWriter, err error) {
	status := http.StatusUnprocessableEntity
	if r, ok := errors.AsType[*adminapi.Refusal](err); ok {
		status = r.Status
	} else if errors.Is(err, command.ErrUnknownName) {
		status = http.StatusNotFound
	} else if errors.Is(err, command.ErrConflict) {
		status = http.StatusConflict
	}
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, status, adminapi.Problem{Error: redact.Error(err, maxEventError)})
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // fails only if the client has gone
}

func allowOnly(method string, w http.ResponseWriter, r *http.Request) error {
	if r.Method == method || r.Method == http.MethodHead && method == http.MethodGet {
		return nil
	}
	w.Header().Set("Allow", method)
	return adminapi.Refuse(http.StatusMethodNotAllowed, "%.32s is not allowed here: use %s", r.Method, method)
}

// answering makes an endpoint of a function that answers a query.
func answering[T any](answer func(context.Context, url.Values) (T, error)) endpoint {
	return endpoint{http.MethodGet, func(w http.ResponseWriter, r *http.Request) error {
		query, err := parseQuery(r)
		if err != nil {
			return err
		}
		body, err := answer(r.Context(), query)
		if err == nil {
			writeJSON(w, http.StatusOK, body)
		}
		return err
	}}
}

// parseQuery refuses what URL.Query would silently leave out.
func parseQuery(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, adminapi.Refuse(http.StatusBadRequest, "the query is malformed (%v): percent-encode its values", err)
	}
	return query, nil
}

func countParam(query url.Values, key string, otherwise int) (int, error) {
	text := query.Get(key)
	if text == "" {
		return otherwise, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 {
		return 0, adminapi.Refuse(http.StatusBadRequest, "%s: %.32q is not allowed: use a whole number from 0", key, text)
	}
	return n, nil
}

func requireName(name string) error {
	if name == "" {
		return adminapi.Refuse(http.StatusBadRequest, "name is missing: give the name of a command")
	}
	return nil
}

// readBody refuses unknown fields, because a misspelt "keys" would remove every override.
func readBody[T any](w http.ResponseWriter, r *http.Request) (body T, err error) {
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != "application/json" {
		return body, adminapi.Refuse(http.StatusUnsupportedMediaType, "the body is not declared as JSON: send Content-Type: application/json")
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // a wrapped writer may have none
	text, err := io.ReadAll(http.MaxBytesReader(w, r.Body, adminapi.MaxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return body, adminapi.Refuse(http.StatusRequestEntityTooLarge, "the body is too large: send at most %d bytes", adminapi.MaxBody)
	} else if err != nil {
		return body, adminapi.Refuse(http.StatusBadRequest, "the body could not be read: %v", err)
	}
	w.Header().Del("Connection")
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&body)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Type.Name() == "string" {
		return body, adminapi.Refuse(http.StatusBadRequest, "%s: a JSON %s is not allowed: put it in quotes", wrong.Field, wrong.Value)
	} else if err != nil {
		return body, adminapi.Refuse(http.StatusBadRequest, "the body is not the expected JSON object: %v", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return body, adminapi.Refuse(http.StatusBadRequest, "the body goes on after its JSON object: send only one")
	}
	return body, nil
}

// Bounds, in bytes, on text that comes from users' code.
const (
	maxPartition  = 256
	maxLastError  = 512
	maxEventError = 4096
)
