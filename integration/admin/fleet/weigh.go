package fleet

import (
	"bytes"
	"errors"
	"time"
)

// Three bytes of JSON can decode to a struct of hundreds, and a number can be so
// large that a sum of it is no number. So an answer is weighed before it is decoded.
const (
	maxAnswer = 64 << 20 // in bytes; a status of 10,000 commands, with graphs, is half of this
	// maxWeight is about the most memory that a decoded answer may take. The others
	// are what a member of an object, an element of a list, and one of a series take.
	maxWeight, memberWeight, elementWeight, seriesWeight = 160 << 20, 64, 256, 8

	maxElements = 10_000 // of one list: as many as a registry has commands
	maxDigits   = 20     // before the point
	maxDepth    = 10_000 // as encoding/json has it
)

var (
	errTooLarge  = errors.New("the answer is larger than that of any program")
	errBadNumber = errors.New("the answer has a number that no program would send")
)

// series has the keys of the lists of numbers.
var series = map[string]bool{"succeeded": true, "degraded": true, "failed": true, "p99_ms": true, "runs": true}

// level is a list or an object that has not been closed.
type level struct {
	weight, elements int
	// raw means that it is part of a job's payload, which is not decoded.
	raw bool
}

// scale weighs the text of an answer. It leaves errors of syntax to the decoder.
type scale struct {
	open   []level
	key    []byte // the latest string, which before a value in an object is its key
	weight int
}

func weigh(text []byte) error {
	s := scale{open: []level{{}}}
	for i := 0; i < len(text); i++ {
		var err error
		switch c := text[i]; {
		case c == '"':
			end := endOfString(text, i)
			s.key, i = text[i+1:end], end
			err = s.check(!hasOddZone(s.key))
		case c == '[', c == '{':
			err = s.enter(c == '[')
		case c == ']', c == '}':
			s.open = s.open[:max(len(s.open)-1, 1)]
		case c == ',':
			err = s.add()
		case c >= '0' && c <= '9':
			end, sane := endOfNumber(text, i)
			i, err = end-1, s.check(sane)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *scale) check(sane bool) error {
	if sane || s.isRaw() {
		return nil
	}
	return errBadNumber
}

// isRaw reports whether the value that begins here is within a payload.
func (s *scale) isRaw() bool {
	return s.open[len(s.open)-1].raw || len(s.open) == 2 && s.open[1].weight == memberWeight && (string(s.key) == "input" || string(s.key) == "result")
}

func (s *scale) enter(isList bool) error {
	l := level{weight: memberWeight, raw: s.isRaw()}
	if isList {
		l.weight = elementWeight
		if s.open[len(s.open)-1].weight == memberWeight && series[string(s.key)] {
			l.weight = seriesWeight
		}
	}
	if s.open = append(s.open, l); len(s.open) > maxDepth {
		return errTooLarge
	}
	return s.add()
}

// add counts a further member or element.
func (s *scale) add() error {
	l := &s.open[len(s.open)-1]
	if l.raw {
		return nil
	}
	l.elements++
	if s.weight += l.weight; l.elements > maxElements || s.weight > maxWeight {
		return errTooLarge
	}
	return nil
}

// endOfString returns the index of the quote that ends the string which begins at i.
func endOfString(text []byte, i int) int {
	for i++; i < len(text) && text[i] != '"'; i++ {
		if text[i] == '\\' {
			i++
		}
	}
	return min(i, len(text))
}

// hasOddZone reports whether text is a time that package time would read, but then refuse to write.
func hasOddZone(text []byte) bool {
	n := len(text)
	if n < len("2006-01-02T15:04:05+24:00")-1 || text[10] != 'T' || text[n-3] != ':' || string(text[n-5:n-3]) < "23" {
		return false
	}
	t, err := time.Parse(time.RFC3339, string(text))
	_, offset := t.Zone()
	return err == nil && max(offset, -offset) >= 24*60*60
}

// endOfNumber returns the index after the number that begins at i. A sane number has
// few digits before its point, and no exponent but a negative one.
func endOfNumber(text []byte, i int) (end int, sane bool) {
	digits := func(from int) int {
		for from < len(text) && text[from] >= '0' && text[from] <= '9' {
			from++
		}
		return from
	}
	end = digits(i)
	sane = end-i <= maxDigits
	if end < len(text) && text[end] == '.' {
		end = digits(end + 1)
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		sane = sane && bytes.HasPrefix(text[end+1:], []byte("-"))
	}
	return end, sane
}
