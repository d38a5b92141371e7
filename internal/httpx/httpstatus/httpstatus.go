// Package httpstatus words the status of a response.
package httpstatus

import (
	"net/http"
	"strconv"
	"strings"
)

// Text returns the code and its standard name, as in "503 Service Unavailable".
// Unlike a server's own words, that cannot echo the request.
func Text(code int) string {
	return strings.TrimSpace(strconv.Itoa(code) + " " + http.StatusText(code))
}
