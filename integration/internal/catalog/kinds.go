package catalog

import (
	"log/slog"

	"github.com/resilient/resilient/circuit"
	"github.com/resilient/resilient/events"
	"github.com/resilient/resilient/integration/admin/adminapi"
)

// Topic is what an event is about. Each topic has its own room in the log and
// in the feed, so that a flood of one cannot hide another.
type Topic uint8

// The topics. All but Calls are for state changes.
const (
	Calls Topic = iota
	Circuits
	Limits
	Settings
	NumTopics
)

// Shared reports whether the topic's events belong to a group, and so have its
// name as their Command.
func (t Topic) Shared() bool { return t == Circuits || t == Limits }

// Kind is a row of [Kinds].
type Kind struct {
	Topic Topic

	// Log is the message with which resilientslog logs it, at Level; "" if it does not.
	Log   string
	Level slog.Level

	// Expected reports whether its metric should exist, at 0, before the first
	// event. A series that starts at 1 hides that 1 from increase(), so what is
	// worth an alert is expected; a series for every kind would double a scrape.
	Expected func(*Sample) bool

	// These say how the page and the tool show it: see [adminapi.Kind].
	Title, Note string
	Tone        adminapi.Tone
}

// Kinds describes the kinds of event. A kind that is about a call needs no row:
// it is then counted, streamed and put on spans, but not logged or given a note.
var Kinds = [events.NumKinds]Kind{
	events.CallDegraded: {Log: "call answered by a fallback or a stale entry", Level: slog.LevelWarn},
	events.CallFailed:   {Log: "call failed", Level: slog.LevelError},
	events.CallPutOff:   {Note: "jobs put off", Tone: adminapi.Info},

	events.CacheHit:   {Expected: cacheUsed},
	events.CacheStale: {Expected: cacheUsed, Note: "stale answers", Tone: adminapi.Info},
	events.CacheStoreFailed: {
		Expected: cacheUsed, Note: "cache store failing", Tone: adminapi.Warn,
		Log: "cache store failed", Level: slog.LevelWarn,
	},
	events.Collapsed:        {Note: "collapsed", Tone: adminapi.Info},
	events.Batched:          {Note: "batching keys", Tone: adminapi.Info},
	events.AttemptFailed:    {Expected: always},
	events.TimedOut:         {Expected: always, Note: "timeouts", Tone: adminapi.Warn},
	events.Panicked:         {Expected: always, Note: "panics", Tone: adminapi.Bad},
	events.Retrying:         {Expected: retryOn, Note: "retries", Tone: adminapi.Info},
	events.RetryDenied:      {Expected: retryOn, Note: "retries denied", Tone: adminapi.Warn},
	events.Hedged:           {Expected: hedgeOn, Note: "raced", Tone: adminapi.Info},
	events.Throttled:        {Note: "throttled by the dependency", Tone: adminapi.Warn},
	events.QuotaRejected:    {Note: "over the quota", Tone: adminapi.Warn},
	events.FailedOver:       {Note: "failing over", Tone: adminapi.Warn},
	events.RateLimited:      {Expected: rateLimitOn, Note: "rate-limited", Tone: adminapi.Warn},
	events.BulkheadRejected: {Expected: always, Note: "over the limit", Tone: adminapi.Warn},
	events.CircuitRejected:  {Expected: always},
	events.CircuitThrottled: {Expected: throttleOn},
	events.ChaosInjected: {
		Expected: chaosOn, Note: "chaos", Tone: adminapi.Chaos,
		Log: "chaos injected", Level: slog.LevelWarn,
	},
	events.FallbackSucceeded: {Note: "fallback", Tone: adminapi.Info},
	events.FallbackFailed:    {Expected: always, Note: "fallback failing", Tone: adminapi.Bad},

	events.CircuitOpened:      {Topic: Circuits, Tone: adminapi.Bad, Log: "circuit opened", Level: slog.LevelError},
	events.CircuitHalfOpened:  {Topic: Circuits, Tone: adminapi.Warn, Title: "Circuit half-open"},
	events.CircuitClosed:      {Topic: Circuits, Tone: adminapi.Good, Log: "circuit closed", Level: slog.LevelInfo},
	events.LimitLowered:       {Topic: Limits, Tone: adminapi.Warn, Log: "limit lowered", Level: slog.LevelWarn},
	events.LimitLifted:        {Topic: Limits, Tone: adminapi.Good, Log: "limit lifted", Level: slog.LevelInfo},
	events.FleetLimitLost:     {Topic: Limits, Tone: adminapi.Warn, Log: "rate limit fell back to this process's share", Level: slog.LevelWarn},
	events.FleetLimitRestored: {Topic: Limits, Tone: adminapi.Good, Log: "rate limit is the fleet's again", Level: slog.LevelInfo},
	events.SettingsChanged:    {Topic: Settings, Tone: adminapi.Info, Log: "settings changed", Level: slog.LevelInfo},
	events.SettingsRejected: {
		Topic: Settings, Tone: adminapi.Warn, Title: "Settings refused",
		Log: "settings rejected", Level: slog.LevelError,
	},
}

func always(*Sample) bool        { return true }
func cacheUsed(s *Sample) bool   { return s.Count(events.CacheMiss) > 0 }
func retryOn(s *Sample) bool     { return s.Settings.Retry.Enabled }
func hedgeOn(s *Sample) bool     { return s.Settings.Hedge.Enabled }
func rateLimitOn(s *Sample) bool { return s.Settings.RateLimit.Enabled }
func throttleOn(s *Sample) bool  { return s.Settings.Circuit.Mode == circuit.Throttle }
func chaosOn(s *Sample) bool     { return s.Settings.Chaos.Enabled }
