package config_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/resilient/resilient/config"
)

func read(key, text string) (string, error) {
	v, err := config.ParseValues(map[string]string{key: text})
	for name, value := range v.All() {
		return name + "=" + value, err
	}
	return "", err
}

func TestTextIsReadAsPeopleTypeIt(t *testing.T) {
	for _, c := range [][3]string{
		{" Retry.Max-Attempts\t", " +5 ", "retry.max_attempts=5"},
		{"retry.enabled", "ON", "retry.enabled=true"},
		{"retry.enabled", "Yes\r", "retry.enabled=true"},
		{"cache.enabled", "no", "cache.enabled=false"},
		{"circuit.failure_rate", "57 %", "circuit.failure_rate=0.57"},
		{"circuit.failure_rate", "33.3%", "circuit.failure_rate=0.333"},
		{"circuit.failure_rate", ".5", "circuit.failure_rate=0.5"},
		{"circuit.mode", "Force-Open", "circuit.mode=force_open"},
		{"timeout.limit", "1M 30 S", "timeout.limit=1m30s"},
		{"timeout.total", "0", "timeout.total=0s"},
		{"retry.jitter", "1e-200", "retry.jitter=1e-200"},
		{"bulkhead.limit", "010", "bulkhead.limit=10"},
	} {
		got, err := read(c[0], c[1])
		assert.NoError(t, err)
		assert.Equal(t, c[2], got)
	}
}

func TestBadTextNamesTheKeyAndTheFix(t *testing.T) {
	for _, c := range [][3]string{
		{"timeout.limit", "500", "needs a unit, such as 500ms or 500s"},
		{"timeout.limit", "-1s", "use a duration above zero"},
		{"timeout.limit", "1 5s", "use a duration such as"},
		{"timeout.limit", "", "use a duration such as"},
		{"timeout.limit", strings.Repeat("1", 1<<20), "use at most 128"},
		{"circuit.failure_rate", "50", "at most 1, such as 0.5 or 50%"},
		{"retry.jitter", "NaN", "from 0 to 1"},
		{"retry.jitter", "0,5", "such as 0.5"},
		{"ratelimit.rate", "inf", "a number above 0"},
		{"retry.max_attempts", "2.5", "a whole number"},
		{"retry.enabled", "maybe", "true or false"},
		{"retry.backoff", "cubic", "one of constant, linear, exponential, fibonacci"},
	} {
		_, err := read(c[0], c[1])
		assert.ErrorContains(t, err, c[0]+": ")
		assert.ErrorContains(t, err, c[2])
	}
	for typed, meant := range map[string]string{
		"timeout.limt": "timeout.limit", "retry": "retry.enabled", "max_attempts": "retry.max_attempts",
		"circuit.failureRate": "circuit.failure_rate", "ttl": "cache.ttl", "circuit_open_for": "circuit.open_for",
	} {
		_, err := read(typed, "1")
		assert.ErrorContains(t, err, `did you mean "`+meant+`"`)
	}
	_, err := config.ParseValues(map[string]string{"cache.ttl": "1s", "Cache.TTL": "2s", "retry.delay": "x"})
	assert.ErrorContains(t, err, "cache.ttl: given twice")
	assert.ErrorContains(t, err, "retry.delay")
}

func TestEveryFieldIsItsKeyInGoSpelling(t *testing.T) {
	keys := map[string]string{}
	for _, k := range config.Keys() {
		keys[strings.ReplaceAll(k.Name, "_", "")] = k.Name
	}
	for section := range reflect.TypeFor[config.Settings]().Fields() {
		for field := range section.Type.Fields() {
			spelling := strings.ToLower(section.Name + "." + field.Name)
			before := config.Default()
			after := before
			switch v := reflect.ValueOf(&after).Elem().FieldByName(section.Name).FieldByName(field.Name); v.Kind() {
			case reflect.Bool:
				v.SetBool(!v.Bool())
			case reflect.Float64:
				v.SetFloat(0.123)
			case reflect.String:
				v.SetString("other")
			default:
				v.SetInt(v.Int() + 1)
			}
			assert.Equal(t, []string{keys[spelling]}, slices.Collect(maps.Keys(maps.Collect(config.Changed(&before, &after).All()))))
		}
	}
}

func TestAssignedSeesEveryKeyThatKeepsItsValue(t *testing.T) {
	all, err := config.Assigned(config.Default(), func(s *config.Settings) { *s = config.Default() })
	require.NoError(t, err)
	assert.Equal(t, len(config.Keys()), all.Len())
}

var update = flag.Bool("update", false, "rewrite the table of keys in docs/settings.md")

func TestReferenceListsEveryKeyWithItsDefault(t *testing.T) {
	const path, header = "../docs/settings.md", "| Key | Default | Meaning |\n|---|---|---|\n"
	want, defaults := header, config.Default()
	for _, k := range config.Keys() {
		want += fmt.Sprintf("| `%s` | %s | %s |\n", k.Name, k.Format(&defaults), k.Help)
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	table := regexp.MustCompile(regexp.QuoteMeta(header) + `(\|.*\n)*`)
	if *update {
		page = table.ReplaceAllLiteral(page, []byte(want))
		require.NoError(t, os.WriteFile(path, page, 0o600))
	}
	assert.Equal(t, want, string(table.Find(page)), "run go test ./config -update")
}

func TestEndpointsWithLongNamesCanBeDrained(t *testing.T) {
	drained := func(text string) (string, error) {
		v, err := config.ParseValues(map[string]string{"endpoints.drained": text})
		s := config.Default()
		v.ApplyTo(&s)
		return s.Endpoints.Drained, err
	}
	all := slices.Repeat([]string{strings.Repeat("e", 256)}, 3)
	list, err := drained(strings.Join(all, ", "))
	require.NoError(t, err)
	assert.Equal(t, strings.Join(all, ","), list)

	list, err = drained("none,")
	require.NoError(t, err)
	assert.Empty(t, list)
	_, err = drained("e\xffu")
	require.ErrorContains(t, err, "use names in UTF-8")
	_, err = drained(strings.Repeat("Ⱥ", 500))
	require.ErrorContains(t, err, "use a shorter list")
}

func FuzzValue(f *testing.F) {
	keys := config.Keys()
	for i, text := range []string{"on", "1m 30s", "0", "5.", "1e-2%", "force-open", "33.3%", "-0", "1 µs", "\xff"} {
		f.Add(uint8(i), text)
	}
	f.Fuzz(func(t *testing.T, row uint8, text string) {
		key := keys[int(row)%len(keys)].Name
		v, err := config.ParseValues(map[string]string{key: text})
		if err != nil {
			require.ErrorContains(t, err, key)
			return
		}
		s := config.Default()
		v.ApplyTo(&s)
		require.NoError(t, s.Validate())
		again, err := config.ParseValues(maps.Collect(v.All()))
		require.NoError(t, err)
		require.Zero(t, v.Conflicts(again).Len())
	})
}

func TestAssignedIgnoresABranchThatWasNotTaken(t *testing.T) {
	v, err := config.Assigned(config.Default(), func(s *config.Settings) {
		if s.Cache.Enabled = true; s.Retry.Enabled {
			s.Bulkhead.Limit = 10
		}
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"cache.enabled": "true"}, maps.Collect(v.All()))
}

func TestAssignedRunsTheFunctionTwice(t *testing.T) {
	runs := 0
	v, err := config.Assigned(config.Default(), func(s *config.Settings) {
		runs++
		s.Retry.Enabled, s.Retry.MaxAttempts = false, s.Retry.MaxAttempts+1
	})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"retry.enabled": "false", "retry.max_attempts": "4"}, maps.Collect(v.All()))
	assert.Equal(t, 2, runs)
}
