package adapter

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRefusalIsDoubtedOnlyAfterAnAttemptThatMayHaveTakenEffect(t *testing.T) {
	var e Effects
	e.Begin()
	e.Unsent()
	e.Begin()
	assert.False(t, e.Refused())

	e.Begin() // its answer is lost
	e.Begin()
	assert.True(t, e.Refused())

	e.Begin()
	e.Accepted()
	assert.False(t, e.Refused())
}
