// Package operate measures what it costs to watch and steer a program: metrics,
// traces, logs, subscribers, settings sources and the command-line tool.
package operate
