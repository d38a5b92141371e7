// Package e2e tests the dashboard in headless Chromium, which it finds on PATH.
// With no browser its tests skip, or fail if RESILIENT_REQUIRE_BROWSER is 1.
package e2e
