// Package resilientslog logs what goes wrong in a registry through log/slog.
//
//	stop := resilientslog.Attach(reg, slog.Default())
//
// A healthy service logs nothing but changes of its settings. In an outage the
// first event of each kind is logged at once for each command, and its repeats
// become one line every 10 seconds, with their count. However many commands
// fail, what does not fit in 20 such lines is only counted. Calls, circuits,
// limits and settings have 20 each, so none crowds out another.
package resilientslog
