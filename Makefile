# Everything here needs only Go and make. The modules are those that go.work lists.
MODULES = $(patsubst $(CURDIR)%,.%,$(shell go list -m -f '{{.Dir}}'))
# Users import the libraries. The other modules are programs and tests.
LIBRARIES = $(filter-out ./bench ./cmd/% ./e2e% ./examples% %test,$(MODULES))
RACE = $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
MAINTAIN := GOWORK=off go run ./internal/project/modules
ROUNDS ?= 31

.PHONY: test test-oldest lint tidy pin check-pins api bench bench-postgres bench-postgres-sustained bench-postgres-backlog drills sweep chaos soak fuzz

# The race detector needs a C compiler. It changes allocation counts, and slows
# the simulator, the browser tests and the builds of the peers and SDKs, so those run without it.
test:
	@[ -n "$(RACE)" ] || echo "No C compiler: testing without the race detector."
	go test $(RACE) $(addsuffix /...,$(filter-out ./bench ./e2e ./sdktest,$(MODULES)))
	go test ./internal/testutil/sim
	go test -run Alloc $(addsuffix /...,$(LIBRARIES))
	go test -count=1 ./bench/... ./e2e/... ./sdktest/...
	@for missing in $$(bash .ci/missing-packages); do echo "Skipped the tests that need $$missing, which is not installed."; done
	@for program in valkey-server promtool; do command -v $$program >/dev/null || echo "Skipped the tests that need $$program, which is not installed."; done

# The workspace builds with the newest version of each dependency. This tests
# each library with the oldest, which its go.mod names.
test-oldest:
	$(MAINTAIN) oldest $(LIBRARIES)

lint:
	cd tools && GOWORK=off go build -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	bin/golangci-lint run $(addsuffix /...,$(MODULES))
	go vet $(addsuffix /...,$(MODULES))

tidy:
	$(MAINTAIN) tidy

pin:
	$(MAINTAIN) pin

check-pins:
	$(MAINTAIN) check

api:
	go test ./internal/project -run TestPublicAPI -update

# Contenders take turns in many short rounds, so that a busy moment hits them alike.
BENCH ?= Context|Done|Open|CacheHit|Retry
BENCHTIME ?= 50ms
bench:
	cd bench && go build -o ../bin/ ./report && go test -c -o ../bin/calls.test ./calls
	cd bench/calls && for i in $$(seq $(ROUNDS)); do \
		../../bin/calls.test -test.bench '$(BENCH)' -test.cpu 1,2 -test.benchtime $(BENCHTIME) || echo FAIL; \
	done | ../../bin/report

POSTGRES_BENCH = RESILIENT_REQUIRE_POSTGRES=1 go test ./bench/durable -run '^$$' -benchtime 1x -timeout 0 -v
bench-postgres:
	$(POSTGRES_BENCH) -bench 'Postgres(WakeUp)?$$'

# CASE is do or elsewhere.
CASE ?= do
bench-postgres-sustained:
	$(POSTGRES_BENCH) -bench 'PostgresSustained/$(CASE)' -span $(or $(SPAN),10m)

WAITING ?= 1000000
bench-postgres-backlog:
	$(POSTGRES_BENCH) -bench PostgresBacklog -span $(or $(SPAN),20s) -waiting $(WAITING)

drills:
	cd bench && go run ./drills
	cd bench && go test ./drills -count=1 -run Postgres -postgres -v

# Random incidents in virtual time. SEED is the number of the first draw.
DRAWS ?= 150
SEED ?= 1
sweep:
	go test ./internal/testutil/sim -count=1 -run TestSweep -v -timeout 0 -draws $(DRAWS) -seed $(SEED)

chaos:
	go test ./durable/internal/crashtest -count=1 -run TestChaos -v -timeout 10m -chaos

SOAK ?= 10m
soak:
	go test ./command -count=1 -run TestSoak -v -timeout 0 -soak $(SOAK)
	go test ./command -count=1 -run TestSoak -v -timeout 0 -soak $(SOAK) -race

FUZZ ?= 30s
fuzz:
	for p in $$(grep -rl --include='*_test.go' '^func Fuzz' . | xargs -n 1 dirname | sort -u); do \
		go test $$p -run '^$$' -fuzz . -fuzztime $(FUZZ) -fuzzminimizetime 1s || exit; \
	done
