package config

import (
	"time"

	"github.com/resilient/resilient/bulkhead"
	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/hedge"
	"github.com/resilient/resilient/retrypolicy"
	"github.com/resilient/resilient/timeout"
)

// shared has the beginnings of the keys that are the same for all commands of a group.
var shared = []string{"circuit.", "bulkhead.", "ratelimit.", "retry.budget", "partitions.", "endpoints."}

// table has a row for each field of Settings. Documents, events, the admin API, the tool
// and the reference in the manual all follow from it. After a change, run
// "go test ./config -update" to rewrite docs/settings.md.
var table = []Key{
	key("timeout.enabled", flag, func(s *Settings) *bool { return &s.Timeout.Enabled },
		"Limit the time of calls."),
	key("timeout.limit", orAuto(duration, timeout.AutoLimit), func(s *Settings) *time.Duration { return &s.Timeout.Limit },
		"Limit of one attempt. auto, the default of the HTTP and gRPC clients, is the caller's deadline or 30m, unless history allows less."),
	key("timeout.total", duration, func(s *Settings) *time.Duration { return &s.Timeout.Total },
		"Limit of all attempts and waits together; 0 means none."),
	key("timeout.grace", duration, func(s *Settings) *time.Duration { return &s.Timeout.Grace },
		"How long to wait for a cancelled run before leaving it behind."),
	key("timeout.inline", flag, func(s *Settings) *bool { return &s.Timeout.Inline },
		"Run on the caller's goroutine and always wait for it."),
	key("timeout.idle", orAuto(duration, timeout.AutoIdle), func(s *Settings) *time.Duration { return &s.Timeout.Idle },
		"How long a read of a stream may wait; auto is 30s for a body of declared length, none for gRPC, upgrades and HTTP with a deadline, else 5m."),
	key("timeout.first_data", duration, func(s *Settings) *time.Duration { return &s.Timeout.FirstData },
		"How long a read may wait for a stream's first data; 0 leaves that to timeout.idle."),

	key("circuit.enabled", flag, func(s *Settings) *bool { return &s.Circuit.Enabled },
		"Stop calling a dependency that is failing."),
	key("circuit.mode", choice(circuit.Auto, circuit.ForceOpen, circuit.Observe, circuit.Throttle), func(s *Settings) *circuit.Mode { return &s.Circuit.Mode },
		"force_open rejects everything, observe rejects nothing, throttle sheds a share instead of opening."),
	key("circuit.failure_rate", orAuto(rate, circuit.AutoFailureRate), func(s *Settings) *float64 { return &s.Circuit.FailureRate },
		"Opens at this share of failures in the window, or above; auto opens on a run of failures that is long in calls and in time."),
	key("circuit.min_calls", count, func(s *Settings) *int { return &s.Circuit.MinCalls },
		"Calls the window must hold; with fewer, this many failures in a row open it."),
	key("circuit.window", duration, func(s *Settings) *time.Duration { return &s.Circuit.Window },
		"How far back calls count."),
	key("circuit.open_for", orAuto(duration, circuit.AutoOpenFor), func(s *Settings) *time.Duration { return &s.Circuit.OpenFor },
		"Time until a probe goes out; auto probes early and backs off."),
	key("circuit.max_open_for", duration, func(s *Settings) *time.Duration { return &s.Circuit.MaxOpenFor },
		"The open time doubles after each failed probe up to this; 0 means no growth."),
	key("circuit.probes", count, func(s *Settings) *int { return &s.Circuit.Probes },
		"Successes needed to close."),
	key("circuit.slow_call", duration, func(s *Settings) *time.Duration { return &s.Circuit.SlowCall },
		"A call slower than this is slow; 0 means off."),
	key("circuit.slow_rate", rate, func(s *Settings) *float64 { return &s.Circuit.SlowRate },
		"Opens at this share of slow calls in the window, or above."),
	key("circuit.deadline_floor", duration, func(s *Settings) *time.Duration { return &s.Circuit.DeadlineFloor },
		"The caller's own deadline is a failure only if the run had had this long."),
	key("circuit.throttle_margin", rate, func(s *Settings) *float64 { return &s.Circuit.ThrottleMargin },
		"In throttle mode, how much more than the dependency serves is still sent."),

	key("bulkhead.enabled", flag, func(s *Settings) *bool { return &s.Bulkhead.Enabled },
		"Limit how many calls run at once."),
	key("bulkhead.limit", orAuto(count, bulkhead.AutoLimit), func(s *Settings) *int { return &s.Bulkhead.Limit },
		"Runs at once; auto learns the dependency's capacity when it is overloaded."),
	key("bulkhead.queue", orAuto(count, bulkhead.AutoQueue), func(s *Settings) *int { return &s.Bulkhead.Queue },
		"How many callers may wait for a permit; 0 means none. auto is 1024 at a fixed limit, and 16384 at a learned one."),
	key("bulkhead.max_wait", orAuto(duration, bulkhead.AutoWait), func(s *Settings) *time.Duration { return &s.Bulkhead.MaxWait },
		"How long a caller may wait for a permit. auto is 1s at a fixed limit, and at a learned one as long as the call could still be served."),
	key("bulkhead.adaptive", flag, func(s *Settings) *bool { return &s.Bulkhead.Adaptive },
		"Learn the limit as auto does, with the number in bulkhead.limit as its ceiling."),
	key("bulkhead.mode", choice(bulkhead.Auto, bulkhead.Observe), func(s *Settings) *bulkhead.Mode { return &s.Bulkhead.Mode },
		"observe learns and reports the limit, but delays and rejects nothing."),

	key("collapser.enabled", flag, func(s *Settings) *bool { return &s.Collapser.Enabled },
		"Let calls with equal keys share one run."),
	key("collapser.window", duration, func(s *Settings) *time.Duration { return &s.Collapser.Window },
		"How long after a run began its success is still shared."),
	key("collapser.batch", flag, func(s *Settings) *bool { return &s.Collapser.Batch },
		"Let a batch command gather keys."),
	key("collapser.batch_window", duration, func(s *Settings) *time.Duration { return &s.Collapser.BatchWindow },
		"How long a batch waits for more keys."),
	key("collapser.batch_size", count, func(s *Settings) *int { return &s.Collapser.BatchSize },
		"A batch with this many keys is sent at once."),

	key("cache.enabled", flag, func(s *Settings) *bool { return &s.Cache.Enabled },
		"Remember successes. Switching it off empties it."),
	key("cache.ttl", duration, func(s *Settings) *time.Duration { return &s.Cache.TTL },
		"How long an entry is fresh."),
	key("cache.max_entries", count, func(s *Settings) *int { return &s.Cache.MaxEntries },
		"Bound on entries, across partitions."),
	key("cache.max_bytes", count, func(s *Settings) *int { return &s.Cache.MaxBytes },
		"Bound on the bytes of keys and values; 0 means off. Values other than strings and byte slices need Spec.CacheSize."),
	key("cache.stale_if_error", duration, func(s *Settings) *time.Duration { return &s.Cache.StaleIfError },
		"How long past its TTL an entry may answer for a failed call; 0 means off."),
	key("cache.store_timeout", duration, func(s *Settings) *time.Duration { return &s.Cache.StoreTimeout },
		"Limit of each operation on a shared store."),

	key("retry.enabled", flag, func(s *Settings) *bool { return &s.Retry.Enabled },
		"Try a failed call again."),
	key("retry.max_attempts", count, func(s *Settings) *int { return &s.Retry.MaxAttempts },
		"Attempts, including the first."),
	key("retry.backoff", choice(retrypolicy.Exponential, retrypolicy.Constant, retrypolicy.Linear, retrypolicy.Fibonacci), func(s *Settings) *retrypolicy.Backoff { return &s.Retry.Backoff },
		"How waits grow."),
	key("retry.delay", duration, func(s *Settings) *time.Duration { return &s.Retry.Delay },
		"The first wait, and the least."),
	key("retry.max_delay", duration, func(s *Settings) *time.Duration { return &s.Retry.MaxDelay },
		"The longest wait."),
	key("retry.jitter", rate, func(s *Settings) *float64 { return &s.Retry.Jitter },
		"Each wait is spread by up to this share."),
	key("retry.budget", rate, func(s *Settings) *float64 { return &s.Retry.Budget },
		"Retries and hedges in any 10 s, as a share of first attempts; 0 lifts the budget."),
	key("retry.budget_floor", count, func(s *Settings) *int { return &s.Retry.BudgetFloor },
		"Retries and hedges allowed beyond that share."),

	key("fallback.enabled", flag, func(s *Settings) *bool { return &s.Fallback.Enabled },
		"Let the fallback answer for a failed call."),

	key("hedge.enabled", flag, func(s *Settings) *bool { return &s.Hedge.Enabled },
		"Start a further run beside a slow one, if the code consents."),
	key("hedge.delay", duration, func(s *Settings) *time.Duration { return &s.Hedge.Delay },
		"Time before a further run; 0 means follow the quantile."),
	key("hedge.quantile", rate, func(s *Settings) *float64 { return &s.Hedge.Quantile },
		"Share of recent calls that end before a further run would start."),
	key("hedge.max", count, func(s *Settings) *int { return &s.Hedge.Max },
		"Further runs in one attempt."),
	key("hedge.overdue", choice(hedge.Reads, hedge.All, hedge.Off), func(s *Settings) *hedge.Overdue { return &s.Hedge.Overdue },
		"Which calls are raced once they are far slower than usual, if the code consents and hedge.enabled is off."),

	key("ratelimit.enabled", flag, func(s *Settings) *bool { return &s.RateLimit.Enabled },
		"Limit the runs a second."),
	key("ratelimit.rate", number, func(s *Settings) *float64 { return &s.RateLimit.Rate },
		"Runs a second."),
	key("ratelimit.burst", count, func(s *Settings) *int { return &s.RateLimit.Burst },
		"Runs that may start at once after a pause."),
	key("ratelimit.max_wait", duration, func(s *Settings) *time.Duration { return &s.RateLimit.MaxWait },
		"How long a call may wait for its turn."),
	key("ratelimit.per_process", flag, func(s *Settings) *bool { return &s.RateLimit.PerProcess },
		"Keep the limit to this process, though the registry has a store for the fleet."),
	key("ratelimit.store_timeout", orAuto(duration, 0), func(s *Settings) *time.Duration { return &s.RateLimit.StoreTimeout },
		"How long that store may take before the process falls back to its share; auto is 50ms."),

	key("chaos.enabled", flag, func(s *Settings) *bool { return &s.Chaos.Enabled },
		"Inject faults, if the program allows it."),
	key("chaos.error_rate", rate, func(s *Settings) *float64 { return &s.Chaos.ErrorRate },
		"Share of runs replaced by an error."),
	key("chaos.latency_rate", rate, func(s *Settings) *float64 { return &s.Chaos.LatencyRate },
		"Share of runs that are delayed."),
	key("chaos.latency", duration, func(s *Settings) *time.Duration { return &s.Chaos.Latency },
		"That delay."),

	key("partitions.max", count, func(s *Settings) *int { return &s.Partitions.Max },
		"Bound on a group's partitions."),
	key("endpoints.drained", names, func(s *Settings) *string { return &s.Endpoints.Drained },
		"Endpoints that get no new calls, with commas between; or none."),
}
