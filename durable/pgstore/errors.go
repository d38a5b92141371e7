package pgstore

import (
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
)

// codeOf returns "" unless err is the server's.
func codeOf(err error) string {
	var server interface{ SQLState() string }
	if errors.As(err, &server) {
		return server.SQLState()
	}
	return ""
}

// explain says which database an error came from and, if it can, what to do. Nil stays nil.
func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	if connecting, ok := errors.AsType[*pgconn.ConnectError](err); ok {
		err = fmt.Errorf("cannot connect: %w", lastCause(connecting.Unwrap()))
	}
	switch codeOf(err) {
	case invalidPassword:
		err = fmt.Errorf("%w: the user or the password is wrong", err)
	case insufficientPrivilege:
		err = fmt.Errorf("%w: the user lacks a right: grant it, or have an administrator apply what `resilient jobs schema` prints", err)
	case readOnlyTransaction:
		err = fmt.Errorf("%w: the server is a read-only replica, or the transaction is read-only", err)
	case invalidSchemaName, undefinedFunction, undefinedTable:
		err = fmt.Errorf("%w: the job tables were dropped, or this connection leads to another database", err)
	case diskFull:
		err = fmt.Errorf("%w: %w", durable.ErrStoreFull, err)
	}
	return fmt.Errorf("job store %s: %w", s.name, err)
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
		return all[len(all)-1]
	}
	return err
}
