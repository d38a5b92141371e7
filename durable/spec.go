package durable

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/internal/check"
	"github.com/resilient/resilient/retrypolicy"
)

// Spec describes a kind of job. It needs Kind, and Run or Command. In and Out
// are stored with encoding/json, and what that would drop or change is refused.
type Spec[In, Out any] struct {
	// Kind is the name under which the jobs are stored: up to 100 bytes, no slash.
	Kind string
	// Run makes one attempt. A panic fails the step for good. If it returns a
	// command's rejection, the job is put off without spending the attempt, unless
	// another of its calls has reached a dependency or the policy has MaxAttempts(1).
	Run func(context.Context, In) (Out, error)
	// Command is the whole handler, in place of Run. Its rejections prove that nothing
	// was done, so they spend no attempt even under MaxAttempts(1).
	Command *command.Command[In, Out]
	// Then are further steps, taken in order after Run has succeeded. Each has
	// attempts of its own, and none is repeated once its success is stored.
	Then []Step[In, Out]
	// OnGiveUp is a last step, with attempts of its own, taken when another gives
	// up. job.Err and job.Failure say why. The job then fails whatever it returns.
	OnGiveUp func(ctx context.Context, in In, job Job) error
	// Policy says when each step is tried again. Its budget is not used. Default:
	// 20 attempts, with jittered waits that double from 1s up to 1h.
	Policy *retrypolicy.Policy[Out]
	// PolicyFor chooses the policy by job and step: [RunStep], a name from Then, or
	// [GiveUpStep]. It is called for each attempt. If it returns nil, Policy applies.
	PolicyFor func(in In, step string) *retrypolicy.Policy[Out]
	// Ready, if given, says whether this process can make an attempt of a step: it
	// may lack a secret, say. On an error the job is left as it is for another
	// process, and reported like an unreadable one; Do returns the error.
	Ready func(in In, step string) error
	// Timeout limits one attempt. Default 5m.
	Timeout time.Duration
	// Concurrency bounds the handlers of this kind that run at once in this process,
	// so that it cannot starve the others. Default: [Options.Concurrency].
	Concurrency int
}

// Step is a part of a job that follows [Spec.Run].
type Step[In, Out any] struct {
	// Name is stored with the jobs that are at this step, so keep it stable.
	Name string
	// Run makes one attempt, given the result of the step before. The last
	// step's result is the job's.
	Run func(ctx context.Context, in In, previous Out) (Out, error)
	// Command is the whole step, in place of Run: see [Spec.Command]. It gets the job's input.
	Command *command.Command[In, Out]
	// Skip, if given, leaves the step out of the jobs for which it is true.
	Skip func(In) bool
}

func (s *Spec[In, Out]) setDefaults() {
	s.Then = slices.Clone(s.Then)
	if s.Policy == nil {
		s.Policy = retrypolicy.New[Out]().MaxAttempts(20).Delay(time.Second).MaxDelay(time.Hour)
	}
	if s.Timeout == 0 {
		s.Timeout = 5 * time.Minute
	}
}

// looksAtInput reports whether s has a function that gets the input ahead of an attempt.
func (s *Spec[In, Out]) looksAtInput() bool {
	return s.PolicyFor != nil || s.Ready != nil || slices.ContainsFunc(s.Then, func(step Step[In, Out]) bool { return step.Skip != nil })
}

func (s *Spec[In, Out]) validate() error {
	problems := []error{checkName("Kind", s.Kind), s.Policy.Err(), check.Positive("Timeout", s.Timeout), check.AtLeast("Concurrency", s.Concurrency, 0)}
	problems = append(problems, checkHandler("the field ", s.Run != nil, s.Command != nil))
	taken := []string{RunStep, GiveUpStep}
	for i, step := range s.Then {
		field := fmt.Sprintf("Then[%d]", i)
		problems = append(problems, checkName(field+".Name", step.Name))
		if slices.Contains(taken, step.Name) {
			problems = append(problems, fmt.Errorf("%s.Name: %q is the name of another step", field, step.Name))
		}
		problems = append(problems, checkHandler(field+".", step.Run != nil, step.Command != nil))
		taken = append(taken, step.Name)
	}
	return errors.Join(problems...)
}

func checkHandler(prefix string, hasRun, hasCommand bool) error {
	switch {
	case !hasRun && !hasCommand:
		return fmt.Errorf("%sRun is nil: give the function to retry, or a Command", prefix)
	case hasRun && hasCommand:
		return fmt.Errorf("%sRun is given beside Command: give only one of them", prefix)
	}
	return nil
}
