package cli

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/resilient/resilient/internal/check"
)

// A mistyped command line often has a URL in the wrong place, so these errors,
// unlike cobra's, do not repeat one.

// AnyNumber is the upper bound for a command that takes any number of arguments.
const AnyNumber = math.MaxInt

// shownFlags are those whose values appear in output, errors or messages.
var shownFlags = []string{"id", "backoff", "body-file", "then-body-file", "state", "pg-schema"}

var privateURL = regexp.MustCompile(`://([^/]*@|.*\?)`)

// Operands checks the number of arguments. It also refuses a flag with an empty
// value: that is an unset shell variable, and must not pass for the default.
func Operands(least, most int, advice string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) (err error) {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("%s; see %s --help", advice, cmd.CommandPath())
		}
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if value := f.Value.String(); value == "" {
				err = fmt.Errorf("--%s is empty: give a value, or leave the flag out", f.Name)
			} else if slices.Contains(shownFlags, f.Name) && privateURL.MatchString(value) {
				err = fmt.Errorf("--%s takes no URL with a password or a query, which it would show", f.Name)
			}
		})
		return err
	}
}

var urlInError = regexp.MustCompile(`[^\s"]*(://|[?@])[^\s"]*`)

func flagError(cmd *cobra.Command, err error) error {
	text := urlInError.ReplaceAllString(err.Error(), "...")
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		var names []string
		cmd.Flags().VisitAll(func(f *pflag.Flag) { names = append(names, f.Name) })
		text += fmt.Sprintf(" (the nearest is --%s)", check.Nearest(unknown.GetSpecifiedName(), names))
	} else if ok {
		text = fmt.Sprintf("unknown flag: -%s (long flags take two hyphens)", unknown.GetSpecifiedName())
	}
	return fmt.Errorf("%s; see %s --help", text, cmd.CommandPath())
}

// CompleteFlag has the shell offer choices for the flag.
func CompleteFlag(cmd *cobra.Command, flag string, choices ...string) {
	// It fails only for a flag that does not exist.
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)))
}
