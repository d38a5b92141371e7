package admin

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"regexp"

	"github.com/resilient/resilient/integration/admin/adminapi"
	"github.com/resilient/resilient/internal/redact"
)

// admit decides whether r may make a change, and says by whom if that is known.
func (s *server) admit(r *http.Request) (user string, err error) {
	token, authorize := s.options.Token, s.options.Authorize
	if token == "" && authorize == nil {
		return "", adminapi.Refuse(http.StatusForbidden, "this handler is read-only: the program must give it a Token or an Authorize function")
	}
	if err := s.origins.Check(r); err != nil {
		return "", adminapi.Refuse(http.StatusForbidden, "a change from another site is not allowed (a proxy must pass on the Host header): %v", err)
	}
	if token != "" {
		if given, right := adminapi.CheckBearer(r, token); !given {
			return "", adminapi.Refuse(http.StatusUnauthorized, "a change needs the token: send it as Authorization: Bearer TOKEN")
		} else if !right {
			return "", adminapi.Refuse(http.StatusUnauthorized, "the token is wrong")
		}
	}
	if authorize != nil {
		if user, err = authorize(r); err != nil {
			return "", adminapi.Refuse(http.StatusForbidden, "changes are not allowed: %v", err)
		}
	}
	return user, nil
}

func (s *server) access(w http.ResponseWriter, r *http.Request) error {
	access := adminapi.Access{CanChange: true, UsesToken: s.options.Token != ""}
	if _, err := s.admit(r); err != nil {
		access.CanChange, access.Reason = false, err.Error()
	}
	writeJSON(w, http.StatusOK, access)
	return nil
}

// summary words a request to change something, for the log.
type summary struct{ action, name, asked string }

// change is a well-formed request to change something. Its origin is signed before
// apply runs, which returns the answer and, for the log, what has changed.
type change[A any] struct {
	summary
	origin *adminapi.Origin
	apply  func(context.Context) (answer A, changed string, _ error)
}

// changing makes an endpoint that admits, applies and logs the change in a body.
func changing[R, A any](s *server, prepare func(R) change[A]) endpoint {
	return endpoint{http.MethodPost, func(w http.ResponseWriter, r *http.Request) error {
		log := cmp.Or(s.options.Logger, slog.Default()).With("remote", r.RemoteAddr)
		user, err := s.admit(r)
		if err != nil {
			s.denials.Do(func() {
				log.WarnContext(r.Context(), "resilient: admin change denied", "error", redact.Error(err, maxEventError))
			})
			return err
		}
		if user != "" {
			log = log.With("user", user)
		}
		body, err := readBody[R](w, r)
		if err != nil {
			return err
		}
		c := prepare(body)
		if err := sign(c.origin, user, r); err != nil {
			return err
		}
		// To give up when the client leaves would leave a change made in some processes only.
		answer, changed, err := c.apply(context.WithoutCancel(r.Context()))
		log = log.With("action", c.action, "name", redact.Clip(c.name, maxPartition), "asked", redact.Clip(c.asked, maxEventError))
		if err != nil {
			log.WarnContext(r.Context(), "resilient: admin change refused", "error", redact.Error(err, maxEventError))
			return err
		}
		log.InfoContext(r.Context(), "resilient: admin change", "changed", changed, "id", c.origin.ID)
		writeJSON(w, http.StatusOK, answer)
		return nil
	}}
}

var validID = regexp.MustCompile(`^[\w-]{1,64}$`)

// sign completes an origin. The user whom Authorize has named comes before whoever the request names.
func sign(o *adminapi.Origin, user string, r *http.Request) error {
	o.Complete()
	if !validID.MatchString(o.ID) {
		return adminapi.Refuse(http.StatusBadRequest, "id: %.64q is not allowed: use at most 64 letters, digits and hyphens", o.ID)
	}
	if user != "" && o.By != "" && o.By != user {
		user += ", for " + o.By
	}
	host, _, _ := net.SplitHostPort(r.RemoteAddr)
	o.By, o.Via = redact.Clip(cmp.Or(user, o.By, host), maxPartition), redact.Clip(cmp.Or(o.Via, "the API"), maxPartition)
	return nil
}
