// Package admin measures a refresh of the dashboard, and what the admin handler
// costs the program that it watches.
package admin
