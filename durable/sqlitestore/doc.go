// Package sqlitestore keeps durable jobs in one SQLite file, which the processes
// of one machine may share. It needs no cgo and no server.
//
// Each commit is synced to the disk before it is acknowledged. The file is made
// with mode 0600; while it is open, SQLite keeps a -wal and a -shm file beside
// it. It must be on a local file system.
package sqlitestore
