package durable

import (
	"encoding/base64"
	"strconv"

	"github.com/resilient/resilient/internal/lossless"
)

// A job is written three times on its way, so this file does by hand what
// encoding/json would do by the tags of storedJob. A test compares the two.

// marshal returns s as JSON. Its input and result must be valid JSON.
func (s *storedJob) marshal() []byte {
	const usualRest = 256
	o := make(object, 0, usualRest+len(s.Input)+len(s.Result))
	o = append(o, '{').number("format", int64(s.Format)).text("k", s.Kind).text("s", string(s.State))
	o = append(o.key("in"), s.Input...)
	if len(s.Input) == 0 {
		o = append(o, "null"...)
	}
	if len(s.Result) > 0 {
		o = append(o.key("out"), s.Result...)
	}
	o = o.optionalText("step", s.Step).optionalNumber("n", int64(s.Attempt)).optionalText("o", s.Owner)
	o = o.number("t", s.Created).optionalNumber("at", s.At).optionalNumber("b", s.Began)
	if len(s.History) > 0 {
		o = append(o.key("h"), '[')
		for i := range s.History {
			o = o.comma().attempt(&s.History[i])
		}
		o = append(o, ']')
	}
	if f := s.Failure; f != nil {
		o = append(o.key("failure"), '{').text("reason", string(f.Reason)).key("last").attempt(&f.Last)
		o = append(o.optionalText("give_up_error", f.GiveUpError), '}')
	}
	o = o.optionalNumber("crashes", int64(s.Crashes)).optionalNumber("reruns", int64(s.Reruns)).text("w", s.Write)
	o = o.optionalNumber("snoozes", int64(s.Snoozes)).optionalText("why", s.SnoozeReason).flag("decoding", s.Decoding)
	o = o.optionalText("trace", s.Trace).optionalText("checkpoint", s.Checkpoint).flag("cut", s.Interrupted)
	return append(o.optionalText("checkpoint_bytes", base64.StdEncoding.EncodeToString(s.CheckpointBytes)), '}')
}

// object is JSON that ends inside an object or an array.
type object []byte

func (o object) attempt(a *storedAttempt) object {
	o = append(o, '{').optionalText("step", a.Step).number("n", int64(a.Number)).number("at", a.Started).number("end", a.Ended)
	return append(o.optionalText("error", a.Error).optionalNumber("wait", int64(a.Wait)), '}')
}

// comma adds one unless the object or array has just begun.
func (o object) comma() object {
	if last := o[len(o)-1]; last == '{' || last == '[' {
		return o
	}
	return append(o, ',')
}

func (o object) key(name string) object {
	return append(append(append(o.comma(), '"'), name...), '"', ':')
}

func (o object) number(name string, n int64) object { return strconv.AppendInt(o.key(name), n, 10) }

// text leaves a value that may need an escape to the library.
func (o object) text(name, value string) object {
	for i := range len(value) {
		if c := value[i]; c < ' ' || c > '~' || c == '"' || c == '\\' {
			quoted, _ := lossless.Marshal(value) // a string always encodes
			return append(o.key(name), quoted...)
		}
	}
	return append(append(append(o.key(name), '"'), value...), '"')
}

func (o object) optionalNumber(name string, n int64) object {
	if n == 0 {
		return o
	}
	return o.number(name, n)
}

func (o object) optionalText(name, value string) object {
	if value == "" {
		return o
	}
	return o.text(name, value)
}

func (o object) flag(name string, set bool) object {
	if !set {
		return o
	}
	return append(o.key(name), "true"...)
}
