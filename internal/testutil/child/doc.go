// Package child ties the processes that a test starts to the life of the test.
package child
