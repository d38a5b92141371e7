// Package project has the tests that hold the repository to its own rules: which
// package may import which, and that the docs' code compiles and their links lead somewhere.
package project
