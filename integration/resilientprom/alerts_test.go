package resilientprom_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/command"
	"github.com/resilient/resilient/config"
	"github.com/resilient/resilient/durable"
	"github.com/resilient/resilient/integration/resilientprom"
)

// A scenario is scraped so often, so many times.
const (
	scrapeEvery = 15 * time.Second
	scrapes     = 52
)

// record returns the values of each series, as promtool takes them.
func record(t *testing.T, g prometheus.Gatherer) map[string]string {
	series := make(map[string]string)
	for i := range scrapes {
		for line := range strings.Lines(scrape(t, g)) {
			if end := strings.LastIndex(line, " "); line[0] != '#' {
				name := line[:end]
				series[name] += strings.Repeat(" _", i-strings.Count(series[name], " ")) + strings.TrimRight(line[end:], "\n")
			}
		}
		time.Sleep(scrapeEvery)
	}
	return series
}

// firesOnly runs a scenario in virtual time, and has promtool check that the manual's
// rules then fire exactly these alerts.
func firesOnly(t *testing.T, scenario func(*testing.T, prometheus.Registerer), alerts ...string) {
	if _, err := exec.LookPath("promtool"); err != nil {
		require.Empty(t, os.Getenv("RESILIENT_REQUIRE_PROMTOOL"), err)
		t.Skip("promtool is not installed")
	}
	type object = map[string]any // promtool reads JSON as YAML
	input, firing := []object{}, []object{}
	synctest.Test(t, func(t *testing.T) {
		metrics := prometheus.NewRegistry()
		scenario(t, metrics)
		for name, values := range record(t, metrics) {
			input = append(input, object{"series": name, "values": values})
		}
	})
	for _, labels := range alerts {
		firing = append(firing, object{"labels": labels, "value": 1})
	}
	test := object{"rule_files": []string{"rules.yaml"}, "tests": []object{{
		"interval": scrapeEvery.String(), "input_series": input,
		"promql_expr_test": []object{{"expr": `count by (alertname, command, group) (ALERTS{alertstate="firing"})`, "eval_time": "12m", "exp_samples": firing}},
	}}}

	_, rules, _ := strings.Cut(string(command.Must(os.ReadFile("../../docs/telemetry.md"))), "```yaml")
	rules, _, _ = strings.Cut(rules, "```")
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "rules.yaml"), []byte(rules), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "test.yaml"), command.Must(json.Marshal(test)), 0o600))
	output, err := exec.Command("promtool", "test", "rules", filepath.Join(dir, "test.yaml")).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// keepCalling calls c five times a second until the test ends.
func keepCalling(t *testing.T, c *command.Command[time.Duration, int], in time.Duration) {
	go func() {
		ticker := time.NewTicker(time.Second / 5)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				_, _ = c.Execute(t.Context(), in)
			case <-t.Context().Done():
				return
			}
		}
	}()
}

func TestAlertsTellApartTwoRegistriesWithTheSameCommand(t *testing.T) {
	firesOnly(t, func(t *testing.T, metrics prometheus.Registerer) {
		for group, in := range map[string]time.Duration{"sick": -1, "well": 0} {
			reg := command.NewRegistry()
			prometheus.WrapRegistererWith(prometheus.Labels{"registry": group}, metrics).MustRegister(resilientprom.NewCollector(reg))
			keepCalling(t, add(reg, spec{Name: "db", Group: group}), in)
		}
	}, `{alertname="CallsFailing", command="db"}`, `{alertname="CircuitRejecting", group="sick"}`)
}

func TestRateLimitAlertsOnlyIfCallersFailAndNotIfJobsArePutOff(t *testing.T) {
	firesOnly(t, func(t *testing.T, metrics prometheus.Registerer) {
		reg := command.NewRegistry(command.WithDefaults(func(s *config.Settings) {
			s.RateLimit.Enabled, s.RateLimit.Rate, s.RateLimit.Burst = true, 0.25, 1
		}))
		metrics.MustRegister(resilientprom.NewCollector(reg))
		keepCalling(t, add(reg, spec{Name: "callers"}), 0)

		jobs, queue := add(reg, spec{Name: "jobs"}), command.Must(durable.New(durable.NewMemoryStore(), durable.Options{}))
		kind := command.Must(durable.Register(queue, durable.Spec[time.Duration, int]{Kind: "mail", Command: jobs}))
		for i := range 300 {
			require.NoError(t, kind.Enqueue(t.Context(), fmt.Sprint(i), 0))
		}
		go func() { _ = queue.Run(context.Background()) }()
		t.Cleanup(func() {
			require.NoError(t, queue.Close())
			require.Greater(t, jobs.Stats().PutOff, jobs.Stats().Succeeded)
		})
	}, `{alertname="CallsFailing", command="callers"}`, `{alertname="LimitReached", command="callers"}`)
}
