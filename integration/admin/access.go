package admin

import (
	"cmp"
	"log/slog"
	"net/http"

	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/ops/adminapi"
	"github.com/resilient/resilient/internal/ops/bearer"
	"github.com/resilient/resilient/internal/redact"
)

// admit decides whether r may make a change, and says by whom if that is known.
func (h *handler) admit(r *http.Request) (user string, err error) {
	token, authorize := h.options.Token, h.options.Authorize
	if token == "" && authorize == nil {
		return "", refuse(http.StatusForbidden, "this handler is read-only: the program must give it a Token or an Authorize function")
	}
	if err := h.origins.Check(r); err != nil {
		return "", refuse(http.StatusForbidden, "a change from another site is not allowed (a proxy must pass on the Host header): %v", err)
	}
	if token != "" {
		if given, right := bearer.Check(r, token); !given {
			return "", refuse(http.StatusUnauthorized, "a change needs the token: send it as Authorization: Bearer TOKEN")
		} else if !right {
			return "", refuse(http.StatusUnauthorized, "the token is wrong")
		}
	}
	if authorize != nil {
		if user, err = authorize(r); err != nil {
			return "", refuse(http.StatusForbidden, "changes are not allowed: %v", err)
		}
	}
	return user, nil
}

func (h *handler) access(w http.ResponseWriter, r *http.Request) error {
	access := adminapi.Access{CanChange: true, UsesToken: h.options.Token != ""}
	if _, err := h.admit(r); err != nil {
		access.CanChange, access.Reason = false, err.Error()
	}
	writeJSON(w, http.StatusOK, access)
	return nil
}

// change is a well-formed request to change something.
type change struct {
	action string
	scope  config.Scope
	asked  string // for the log
	apply  func() (*config.Receipt, error)
}

// changing makes an endpoint that admits, applies and logs the change in a body.
func changing[T any](prepare func(*handler, T) change) func(*handler, http.ResponseWriter, *http.Request) error {
	return func(h *handler, w http.ResponseWriter, r *http.Request) error {
		log := cmp.Or(h.options.Logger, slog.Default()).With("remote", r.RemoteAddr)
		user, err := h.admit(r)
		if err != nil {
			h.denials.Do(func() {
				log.WarnContext(r.Context(), "resilient: admin change denied", "error", redact.Error(err, maxEventError))
			})
			return err
		}
		if user != "" {
			log = log.With("user", user)
		}
		body, err := readBody[T](w, r)
		if err != nil {
			return err
		}
		c := prepare(h, body)
		before, err := h.settings(c.scope)
		var receipt *config.Receipt
		if err == nil {
			receipt, err = c.apply()
		}
		log = log.With("action", c.action, "name", redact.Clip(c.scope.Name, maxPartition), "asked", redact.Clip(c.asked, maxEventError))
		if err != nil {
			log.WarnContext(r.Context(), "resilient: admin change refused", "error", redact.Error(err, maxEventError))
			return err
		}
		after, _ := h.settings(c.scope) // a name is never removed
		log.InfoContext(r.Context(), "resilient: admin change", "changed", difference(before, after))
		if receipt != nil {
			after.Receipt = &adminapi.Receipt{Receipt: *receipt}
		}
		writeJSON(w, http.StatusOK, after)
		return nil
	}
}
