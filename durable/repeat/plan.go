package repeat

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/retrypolicy"
)

// The defaults of a [Plan], and the limit of its timeout.
const (
	DefaultMaxAttempts = 10
	DefaultWait        = 20 * time.Second
	DefaultMaxWait     = time.Hour
	DefaultTimeout     = 30 * time.Second
	MaxTimeout         = 24 * time.Hour
)

// Plan says what to request and how often. Only Until.URL is required; a zero
// field takes its default.
type Plan struct {
	// Until is requested until it succeeds.
	Until Call `json:"until"`
	// Then, if it has a URL, is requested after that, with attempts of its own.
	// It inherits nothing from Until, as it may go to another host.
	Then Call `json:"then,omitzero"`
	// MaxAttempts is how often each of the two is tried. Default 10.
	MaxAttempts int `json:"max_attempts"`
	// Wait is the first wait, and the least of any. Default 20s.
	Wait time.Duration `json:"wait"`
	// Backoff is how waits grow. Default constant.
	Backoff retrypolicy.Backoff `json:"backoff"`
	// MaxWait caps each wait, also one asked for by Retry-After, unless Wait is
	// larger. Default 1h.
	MaxWait time.Duration `json:"max_wait"`
	// Jitter spreads each wait by up to this share of it, from 0 to 1. Default 0.
	Jitter float64 `json:"jitter,omitempty"`
	// Timeout limits one attempt, with its redirects. Default 30s.
	Timeout time.Duration `json:"timeout"`
}

// Call returns what p requests at a job's step: Then at [ThenStep], otherwise Until.
func (p Plan) Call(step string) Call {
	if step == ThenStep {
		return p.Then
	}
	return p.Until
}

// Validate says what is wrong with p, quoting no URL or header value.
func (p Plan) Validate() error {
	p = p.withDefaults()
	problems := []error{
		p.Until.validate(),
		check.AtLeast("max attempts", p.MaxAttempts, 1),
		check.Positive("wait", p.Wait),
		check.OneOf("backoff", p.Backoff, retrypolicy.Constant, retrypolicy.Linear, retrypolicy.Exponential, retrypolicy.Fibonacci),
		check.Positive("max wait", p.MaxWait),
		check.Positive("timeout", p.Timeout),
	}
	if !(p.Jitter >= 0 && p.Jitter <= 1) {
		problems = append(problems, fmt.Errorf("jitter: %v is not allowed: use a share from 0 to 1", p.Jitter))
	}
	if p.Timeout > MaxTimeout {
		problems = append(problems, fmt.Errorf("timeout: %v is not allowed: use at most %v", p.Timeout, MaxTimeout))
	}
	if !reflect.ValueOf(p.Then).IsZero() {
		if err := p.Then.validate(); err != nil {
			problems = append(problems, fmt.Errorf("then: %w", err))
		}
	}
	return errors.Join(problems...)
}

// withDefaults returns the form that is stored, in which plans that mean the same are equal.
func (p Plan) withDefaults() Plan {
	p.Until, p.Then = p.Until.normalized(), p.Then.normalized()
	p.MaxAttempts = cmp.Or(p.MaxAttempts, DefaultMaxAttempts)
	p.Wait = cmp.Or(p.Wait, DefaultWait)
	p.Backoff = cmp.Or(p.Backoff, retrypolicy.Constant)
	p.MaxWait = cmp.Or(p.MaxWait, DefaultMaxWait)
	p.Timeout = cmp.Or(p.Timeout, DefaultTimeout)
	return p
}

func (p Plan) policy() *retrypolicy.Policy[Answer] {
	return retrypolicy.New[Answer]().MaxAttempts(p.MaxAttempts).Delay(p.Wait).MaxDelay(p.MaxWait).Backoff(p.Backoff).Jitter(p.Jitter)
}

// differences names the fields in which two plans, or two calls, differ.
func differences(prefix string, a, b reflect.Value) (names []string) {
	for field, value := range a.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		other := b.FieldByIndex(field.Index)
		if value.Kind() == reflect.Struct {
			names = append(names, differences(name+".", value, other)...)
		} else if !reflect.DeepEqual(value.Interface(), other.Interface()) {
			names = append(names, prefix+name)
		}
	}
	return names
}
