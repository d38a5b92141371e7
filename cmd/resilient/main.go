// Command resilient operates programs that use the resilient library, and
// repeats HTTP requests until they succeed.
package main

import (
	"github.com/resilient/resilient/cmd/resilient/internal/cli"
	"github.com/resilient/resilient/cmd/resilient/internal/jobs"
	"github.com/resilient/resilient/cmd/resilient/internal/operate"
)

func main() {
	cli.SilenceRedis()
	cli.Main(append(operate.Commands(), jobs.Commands()...)...)
}
