package pgstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/resilient/resilient/durable"
)

// These are PostgreSQL's error codes.
const (
	readOnlyTransaction   = "25006"
	invalidPassword       = "28P01"
	invalidSchemaName     = "3F000"
	insufficientPrivilege = "42501"
	undefinedFunction     = "42883"
	undefinedTable        = "42P01"
	diskFull              = "53100"
	lockNotAvailable      = "55P03"
)

// codeOf returns "" unless err is the server's.
func codeOf(err error) string {
	var server interface{ SQLState() string }
	if errors.As(err, &server) {
		return server.SQLState()
	}
	return ""
}

// unfitError says why a server that answers cannot hold jobs.
type unfitError string

func (e unfitError) Error() string { return string(e) }

// explain says which database an error came from and, if it can, what to do. Nil stays nil.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("job store %s: %w", s.name, withCause(err))
}

func withCause(err error) error {
	if connecting, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = fmt.Errorf("cannot connect: %w", lastCause(connecting.Unwrap()))
	} else if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in time, as when the server is slow or out of reach, a table or an id is locked, or a synchronous standby is down: %w", err)
	}
	switch codeOf(err) {
	case invalidPassword:
		return fmt.Errorf("%w: the user or the password is wrong", err)
	case insufficientPrivilege:
		return fmt.Errorf("%w: the user lacks a right: grant it, or have an administrator apply what `resilient jobs schema` prints", err)
	case readOnlyTransaction:
		return fmt.Errorf("%w: the server is a read-only replica, or the transaction is read-only", err)
	case invalidSchemaName, undefinedFunction, undefinedTable:
		return fmt.Errorf("%w: the job tables were dropped, or this connection leads to another database", err)
	case lockNotAvailable:
		return fmt.Errorf("%w: another session has locked a job table or its rows, as a migration or VACUUM FULL does: see pg_locks", err)
	case diskFull:
		return fmt.Errorf("%w: %w", durable.ErrStoreFull, err)
	}
	return err
}

// lastCause picks one of the errors that pgx gives, a line each, for every address
// with and without TLS: a server's own answer if there is one, or else the last.
func lastCause(err error) error {
	if answer, ok := errors.AsType[*pgconn.PgError](err); ok {
		return answer
	}
	var joined interface{ Unwrap() []error }
	if errors.As(err, &joined) {
		all := joined.Unwrap()
		err = all[len(all)-1]
	}
	if unfit, ok := errors.AsType[unfitError](err); ok {
		return unfit
	}
	return err
}
