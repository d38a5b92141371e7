// Package chaos injects errors and latency, to rehearse fallbacks and limits
// before a real outage does.
//
// In a command it acts only if the registry was made with command.AllowChaos,
// so no settings file or dashboard can turn it on in a program that did not
// agree to it.
package chaos
