package main

import "github.com/spf13/cobra"

func jobCommands() []*cobra.Command { return nil }
