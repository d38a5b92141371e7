package resilienthttp

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
)

// The texts leave out what the server said, which may echo the request.
var (
	errErrorEvent = errors.New("the first event of the stream is an error")
	errNoEvent    = errors.New("the event stream ended with no event")
)

// firstEvent looks for the first event in a text/event-stream as that comes in.
// Comments, pings and blocks with no data only keep a connection alive.
type firstEvent struct {
	seen    int // how much of the stream has been taken apart
	afterCR bool
	name    string
	data    []byte
	hasData bool
}

// find is given all of the stream so far, and the error that has ended it, if any. It
// reports whether the event has come, and what is wrong with it or with its absence.
func (e *firstEvent) find(stream []byte, ended error) (came bool, wrong error) {
	stream = bytes.TrimPrefix(stream, []byte("\ufeff"))
	for {
		rest := stream[e.seen:]
		end := bytes.IndexAny(rest, "\r\n")
		if end < 0 {
			break
		}
		secondHalf := e.afterCR && end == 0 && rest[0] == '\n'
		e.seen, e.afterCR = e.seen+end+1, rest[end] == '\r'
		if !secondHalf && e.take(rest[:end]) {
			return true, e.wrong()
		}
	}
	switch {
	case ended != io.EOF: //nolint:errorlint // a wrapped one is not a clean end
		return false, nil
	case e.take(stream[e.seen:]) || e.take(nil): // some clients accept a last event that lacks its blank line
		return true, e.wrong()
	}
	return false, errNoEvent
}

// take reads one line, and reports whether that completes an event.
func (e *firstEvent) take(line []byte) bool {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch {
	case len(line) == 0 && e.hasData && e.name != "ping":
		return true
	case len(line) == 0:
		e.name, e.data, e.hasData = "", nil, false
	case string(field) == "event":
		e.name = string(value)
	case string(field) == "data":
		e.data, e.hasData = append(append(e.data, value...), '\n'), true
	}
	return false
}

// wrong knows an error by its name, as Anthropic sends it, or by the member "error",
// as OpenAI does.
func (e *firstEvent) wrong() error {
	var members map[string]json.RawMessage
	_ = json.Unmarshal(e.data, &members) // other data is no error
	detail := members["error"]
	if e.name == "error" || len(detail) > len(`""`) && (detail[0] == '{' || detail[0] == '"') {
		return errErrorEvent
	}
	return nil
}
