// Package durable measures durable jobs beside River and a bare etcd client:
//
//	go test ./durable -run '^$' -bench . -benchtime 1x
//
// In most cases 256 callers submit one no-op job at a time for a few seconds. With
// a worker, the rate counts the time until the last job's completion is stored.
package durable
