// Package crashtest holds the tests of durable jobs that kill and pause real
// worker processes, on SQLite, PostgreSQL and etcd, and those that open the
// fixtures of each record format in SQLite and etcd.
//
// TestChaos is short by default. Its full form has 5,000 jobs and at least 50
// faults on each store:
//
//	go test ./durable/internal/crashtest -run TestChaos -v -chaos
package crashtest
