package operate

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/internal/check"
)

// operandCompleter offers what may follow a name.
type operandCompleter func(typed string) ([]cobra.Completion, cobra.ShellCompDirective)

// completeOperands offers the names in a program or in a fleet's document, and then what rest does.
func completeOperands(names func(context.Context) ([]string, error), rest operandCompleter) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) (completions []cobra.Completion, directive cobra.ShellCompDirective) {
		switch {
		case len(args) == 0:
			ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
			defer cancel()
			completions, _ = names(ctx) // a prompt is no place for an error
			// Some shells expand what they are offered.
			completions = slices.DeleteFunc(completions, func(name string) bool { return name != cli.Escape(name) || strings.ContainsAny(name, "$`<>\\") })
		case rest != nil:
			completions, directive = rest(typed)
		}
		return slices.DeleteFunc(completions, func(offer string) bool { return !strings.HasPrefix(offer, typed) }),
			directive | cobra.ShellCompDirectiveNoFileComp
	}
}

func featureNames() []string { return check.Strings(config.Features()) }

func completeFeatures(string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return featureNames(), 0
}

func completeKeys(string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return keyCompletions(""), 0
}

func keyCompletions(suffix string) (completions []cobra.Completion) {
	for _, key := range config.Keys() {
		completions = append(completions, cobra.CompletionWithDesc(key.Name+suffix, key.Help))
	}
	return completions
}

// completeAssignments offers "key=", and after it the values of a switch or a choice.
func completeAssignments(typed string) (completions []cobra.Completion, _ cobra.ShellCompDirective) {
	name, _, hasValue := strings.Cut(typed, "=")
	if !hasValue {
		return keyCompletions("="), cobra.ShellCompDirectiveNoSpace
	}
	key, err := config.LookupKey(name)
	if err != nil {
		return nil, 0
	}
	values := key.Choices
	if key.Type == config.TypeSwitch {
		values = []string{"true", "false"}
	}
	if key.Auto {
		values = []string{"auto"}
	}
	for _, value := range values {
		completions = append(completions, name+"="+value)
	}
	return completions, 0
}
