package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTourShowsBothClientsAndWhyTheCircuitActed(t *testing.T) {
	var out strings.Builder
	require.NoError(t, tour(&out))
	assert.Regexp(t, `(?s)goes down.*bare +0 of 160.*resilient +0 of 160.*> opened after.*> closed after.*retry is switched on.*resilient +\d+ of 2400`, out.String())
}
