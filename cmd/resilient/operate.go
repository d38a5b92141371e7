package main

import "github.com/spf13/cobra"

func operateCommands() []*cobra.Command { return nil }
