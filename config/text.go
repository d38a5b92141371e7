package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/resilient/resilient/internal/check"
)

// Type is the kind of value that a key takes.
type Type string

// The types.
const (
	TypeSwitch   Type = "switch"   // true or false
	TypeCount    Type = "count"    // a whole number
	TypeDuration Type = "duration" // such as 1.5s
	TypeRate     Type = "rate"     // 0 to 1, or a percentage
	TypeNumber   Type = "number"   // such as 20 or 0.5
	TypeNames    Type = "names"    // names with commas between, or none
	TypeChoice   Type = "choice"   // one of the key's Choices
)

// A codec turns values of one type to and from text.
type codec[T comparable] struct {
	kind    Type
	choices []string
	auto    bool
	longest int                     // the bytes that its text may have, if not maxText
	parse   func(string) (T, error) // of trimmed, lower-case text; the error says what to use
	format  func(T) string
	other   func(T) T // a different value that is as plausible, for Assigned
}

var flag = codec[bool]{
	kind: TypeSwitch,
	parse: func(text string) (bool, error) {
		switch text {
		case "true", "on", "yes", "1":
			return true, nil
		case "false", "off", "no", "0":
			return false, nil
		}
		return false, errors.New("use true or false (or on, off, yes, no)")
	},
	format: strconv.FormatBool,
	other:  func(v bool) bool { return !v },
}

var count = codec[int]{
	kind: TypeCount,
	parse: func(text string) (int, error) {
		n, err := strconv.Atoi(text)
		if err != nil {
			return 0, errors.New("use a whole number, in digits only")
		}
		return n, nil
	},
	format: strconv.Itoa,
	other:  func(v int) int { return v + 1 },
}

var duration = codec[time.Duration]{
	kind: TypeDuration,
	parse: func(text string) (time.Duration, error) {
		// "1m 30s" and "5 s" are clear, but "1 5s" must not become 15s.
		var joined string
		for word := range strings.FieldsSeq(text) {
			if joined != "" && isDigit(joined[len(joined)-1]) && isDigit(word[0]) {
				joined += " "
			}
			joined += word
		}
		d, err := time.ParseDuration(joined)
		if err == nil {
			return d, nil
		}
		if _, err := time.ParseDuration(text + "s"); err == nil && isDigit(text[len(text)-1]) {
			return 0, fmt.Errorf("a duration needs a unit, such as %[1]sms or %[1]ss", text)
		}
		return 0, errors.New("use a duration such as 250ms, 2s or 1m30s")
	},
	format: time.Duration.String,
	other:  func(v time.Duration) time.Duration { return v + time.Millisecond },
}

var names = codec[string]{
	kind: TypeNames, longest: maxList,
	parse: func(text string) (string, error) {
		list := strings.Join(strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), ",")
		switch {
		case list == "none":
			return "", nil
		case strings.ContainsRune(list, unicode.ReplacementChar):
			return "", errors.New("use names in UTF-8")
		case len(list) > maxList: // a letter may be longer in lower case
			return "", errors.New("use a shorter list")
		}
		return list, nil
	},
	format: func(v string) string { return cmp.Or(v, "none") },
	other:  func(v string) string { return v + ",other" },
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' || c == '.' }

var rate = float(TypeRate, "use a rate from 0 to 1, such as 0.5 or 50%", func(text string) string {
	if percent, ok := strings.CutSuffix(text, "%"); ok {
		return strings.TrimSpace(percent) + "e-2" // exact, where dividing by 100 would round twice
	}
	return text
})

var number = float(TypeNumber, "use a number such as 20 or 0.5", strings.TrimSpace)

func float(kind Type, advice string, prepare func(string) string) codec[float64] {
	return codec[float64]{
		kind: kind,
		parse: func(text string) (float64, error) {
			v, err := strconv.ParseFloat(prepare(text), 64)
			if err != nil {
				return 0, errors.New(advice)
			}
			return v, nil
		},
		format: func(v float64) string {
			if text := strconv.FormatFloat(v, 'f', -1, 64); len(text) <= maxText {
				return text
			}
			return strconv.FormatFloat(v, 'g', -1, 64) // so that it reads back
		},
		other: func(v float64) float64 {
			if v == 0 {
				return 0.5
			}
			return v / 2
		},
	}
}

// orAuto makes a codec also take the word "auto", for which the field holds the
// value auto. That value is refused as a number, so that a 0 typed to mean
// "none" is never taken for "auto".
func orAuto[T comparable](c codec[T], auto T) codec[T] {
	parse, format := c.parse, c.format
	c.auto = true
	c.parse = func(text string) (T, error) {
		if text == "auto" {
			return auto, nil
		}
		v, err := parse(text)
		switch {
		case err != nil:
			return v, fmt.Errorf("%w, or auto", err)
		case v == auto:
			return v, errors.New("use a value above 0, or auto")
		}
		return v, nil
	}
	c.format = func(v T) string {
		if v == auto {
			return "auto"
		}
		return format(v)
	}
	return c
}

// choice leaves it to validation to refuse what is not among the choices. A field that
// code may leave empty then stands for the first.
func choice[T ~string](choices ...T) codec[T] {
	return codec[T]{
		kind:    TypeChoice,
		choices: check.Strings(choices),
		parse: func(text string) (T, error) {
			if text == "" {
				return "", errors.New("use one of " + strings.Join(check.Strings(choices), ", "))
			}
			return T(check.Fold(text)), nil
		},
		format: func(v T) string { return string(cmp.Or(v, choices[0])) },
		other:  func(v T) T { return choices[(slices.Index(choices, v)+1)%len(choices)] },
	}
}
