package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

// patience is how long a client may take to send a body, or to take a line of a stream.
const patience = 10 * time.Second

// writeProblem answers with err. One that is no refusal comes from the processes of a fleet.
func writeProblem(w http.ResponseWriter, err error) {
	status := cmp.Or(adminapi.StatusOf(err), http.StatusBadGateway)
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
func answering[T any](answer func(context.Context, *params) (T, error)) endpoint {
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
