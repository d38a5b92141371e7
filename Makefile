# Everything here needs only Go and make.
MODULES := . bench e2e
ROUNDS ?= 7

.PHONY: test lint bench drills chaos soak fuzz

# Allocation counts are checked without the race detector, which changes them.
# The detector itself needs a C compiler.
test:
	@[ "$$(go env CGO_ENABLED)" = 1 ] || echo "No C compiler: testing without the race detector."
	go test $$([ "$$(go env CGO_ENABLED)" = 1 ] && echo -race) ./...
	go test -run Alloc ./command
	cd e2e && go test -count=1 ./...

lint:
	cd tools && go build -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	for m in $(MODULES); do (cd $$m && $(CURDIR)/bin/golangci-lint run ./... && go vet ./...) || exit; done

# Contenders take turns in each round, so that a busy moment hits them alike.
BENCH ?= Context|Done|Open|CacheHit|Retry
bench:
	cd bench && go build -o ../bin/ ./report && go test -c -o ../bin/calls.test ./calls
	cd bench/calls && for i in $$(seq $(ROUNDS)); do \
		../../bin/calls.test -test.bench '$(BENCH)' -test.cpu 1,2 -test.benchtime 200ms || echo FAIL; \
	done | ../../bin/report

drills:
	cd bench && go run ./drills

chaos:
	go test ./durable/internal/crashtest -count=1 -run TestChaos -v -timeout 10m -chaos

SOAK ?= 10m
soak:
	go test ./command -count=1 -run TestSoak -v -timeout 0 -soak $(SOAK)
	go test ./command -count=1 -run TestSoak -v -timeout 0 -soak $(SOAK) -race

FUZZ ?= 30s
fuzz:
	for p in config durable internal/httpx/retryafter internal/ops/settingsdoc; do \
		go test ./$$p -run '^$$' -fuzz . -fuzztime $(FUZZ) -fuzzminimizetime 1s || exit; \
	done
