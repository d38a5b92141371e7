// Package admin shows a registry's commands in a browser, and lets people change
// how they are handled while the program runs.
//
// [New] returns one http.Handler with a dashboard and the JSON API that the
// dashboard and the resilient command-line tool use. It works under any prefix,
// with or without http.StripPrefix, and fetches nothing from elsewhere.
//
// Whoever can reach the handler can read names, statistics, settings and error
// texts, so serve it on an internal port or behind your own login. Nobody can
// change anything unless [Options] has a Token or an Authorize function. Changes
// are overrides in this process, as made by Registry.Set, and each is logged.
package admin
