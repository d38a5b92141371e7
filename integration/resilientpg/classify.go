// Package resilientpg tells a command what PostgreSQL's errors mean.
//
// It links no driver. It works with pgx, and with any driver of database/sql whose
// errors have a SQLState method.
package resilientpg

import (
	"database/sql"
	"errors"

	"github.com/resilient/resilient/command"
)

// classes are by SQLSTATE, or by its first two characters.
var classes = map[string]command.Class{
	"22":    command.Answer, // data_exception
	"23":    command.Answer, // integrity_constraint_violation
	"44":    command.Answer, // with_check_option_violation
	"40002": command.Answer, // transaction_integrity_constraint_violation
	"P0001": command.Answer, // raise_exception
	"P0002": command.Answer, // no_data_found

	"40001": command.Throttled, // serialization_failure
	"40P01": command.Throttled, // deadlock_detected
	"55P03": command.Throttled, // lock_not_available

	"20":    command.Ignore, // case_not_found
	"21":    command.Ignore, // cardinality_violation
	"42":    command.Ignore, // syntax_error_or_access_rule_violation
	"54":    command.Ignore, // program_limit_exceeded
	"25001": command.Ignore, // active_sql_transaction
	"25P01": command.Ignore, // no_active_sql_transaction
	"25P02": command.Ignore, // in_failed_sql_transaction
	"P0003": command.Ignore, // too_many_rows
	"P0004": command.Ignore, // assert_failure
}

// Classify is for command.Spec.Classify. Only an error that says something of the
// server's health counts against the circuit:
//
//   - No rows, a bad value, a violated constraint and a function's RAISE are a
//     [command.Answer].
//   - A serialization failure, a deadlock and a lock that was not available are
//     [command.Throttled]: another attempt may well succeed.
//   - A mistake in the statement, a missing table and a missing right are
//     [command.Ignore]: another attempt would fail too, and other statements work.
//   - All else is a [command.Failure], such as a lost connection, a statement
//     timeout, a full disk, or a server that has become read-only.
func Classify(err error) command.Class {
	if errors.Is(err, sql.ErrNoRows) { // which pgx.ErrNoRows wraps
		return command.Answer
	}
	var server interface{ SQLState() string }
	if !errors.As(err, &server) {
		return command.Failure
	}
	state := server.SQLState()
	for _, code := range []string{state, state[:min(len(state), 2)]} {
		if class, known := classes[code]; known {
			return class
		}
	}
	return command.Failure
}
