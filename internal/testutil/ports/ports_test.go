package ports

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAReservedPortIsFreeToBindButNotToClaim(t *testing.T) {
	port := Reserve(t)
	runtime.GC()
	assert.True(t, isFree(port))
	assert.False(t, claim(port))
}
