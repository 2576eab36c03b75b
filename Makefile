PREFIX   ?= /usr/local
ARCH     ?= $(shell go env GOARCH)
FUZZTIME ?= 10m
FUZZERS_AT_ONCE ?= 3
export RAPID_SEED ?= 1
SOAK_ROUNDS      ?= 200
SOAK_CEPH_ROUNDS ?= 100
SOAK_NETWORK_ROUNDS ?= 28
SOAK_STEPS       ?= 200000
SOAK_MINUTES     ?= 30
SOAK_LAB_MINUTES ?= 10
TOOLS    ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/srptd-tools

# Tools are built once for all checkouts, and stay out of go.mod.
golangci_version := v2.15.0
nfpm_version     := v2.48.0
golangci := $(TOOLS)/golangci-lint-$(golangci_version)/golangci-lint
nfpm     := $(TOOLS)/nfpm-$(nfpm_version)/nfpm

label    = $(if $(VERSION),-ldflags '-X main.version=$(VERSION)')
build    = go build -trimpath $(label) -o bin/srptd ./cmd/srptd
need    := test/lab/need
codecs  := ./mad ./ioc ./dm ./internal/target/scsi/... ./internal/wire/iu ./internal/wire/login ./internal/rdma/iwarp
scripts  = $(shell git grep -lE --untracked '^.(!/bin/(ba)?sh| shellcheck shell=)' -- ':!*.md' ':!*.go')

.PHONY: build install run demo deb rpm portable lint docs test test-alerts test-ocf test-unit test-big-endian test-install test-ceph test-lab bench profile fuzz clean cgo-packages
.PHONY: soak soak-change soak-crash soak-hang soak-model soak-gateways soak-builtin soak-ceph soak-network soak-idle soak-lab soak-older soak-failover soak-ceph-lab soak-tutorial soak-upgrade soak-packages soak-attach

# With CGO_ENABLED=0 it needs no C library, and has only the built-in transport.
build: $(if $(filter 0,$(CGO_ENABLED)),,cgo-packages)
	$(build)

cgo-packages:
	@$(need) gcc libc6-dev libibverbs-dev librdmacm-dev

install: build
	install -D bin/srptd "$(DESTDIR)$(PREFIX)/bin/srptd"

run:
	CGO_ENABLED=0 $(build)
	@printf '\nServing a sample disk until Ctrl-C. In another terminal, try:\n\n'
	@printf '    bin/srptd %s\n' probe bench status
	@echo
	bin/srptd serve --size 1GiB bin/sample.img

demo:
	@test/lab/build
	@test/lab/lab ib test/lab/demo

deb: build $(nfpm) $(if $(filter $(ARCH),$(shell go env GOHOSTARCH)),,portable)
	NFPM=$(nfpm) packaging/build deb $(ARCH) bin/$(if $(filter portable,$^),$(ARCH)/)srptd

rpm: build $(nfpm) portable
	NFPM=$(nfpm) packaging/build rpm $(ARCH) bin/$(ARCH)/srptd

portable:
	TOOLS=$(TOOLS) packaging/program $(ARCH) $(label)

lint: cgo-packages $(golangci)
	@$(need) shellcheck
	$(golangci) run
	shellcheck $(scripts)

# Brings docs/reference up to date with the code. "make test" fails until that is done, and each new row has its description.
docs:
	go test ./cmd/srptd ./internal/daemon/monitor ./test/docs -run '^TestReference' -docs.update

test_parts := test-alerts test-ocf test-unit test-big-endian test-install test-ceph test-lab

test:
	@set -e; for part in $(test_parts); do \
		began=$$(date +%s); \
		$(MAKE) --no-print-directory $$part; \
		times="$$times$$(printf '%5s s  %s' $$(($$(date +%s) - began)) $$part)\n"; \
	done; printf '%b' "$$times"

test-alerts:
	TOOLS=$(TOOLS) test/alerts/run

test-ocf:
	TOOLS=$(TOOLS) test/ocf/run

test-unit: cgo-packages
	@$(need) qemu-utils
	go test -race ./...

# Catches a mix-up of host and wire byte order. The tests left out need pwritev2, which qemu-user lacks.
test-big-endian:
	@$(need) qemu-user
	CGO_ENABLED=0 GOARCH=s390x go test -short -skip 'TestVerify/inline|TestRequestsAllocateNothing' -exec qemu-s390x $(codecs)

test-install:
	test/install

test-ceph: cgo-packages
	test/ceph/run
	test/ceph/network

test-lab:
	test/lab/run

# PARTS, or LOGIN, DEVICE and WRITE: see docs/performance.md.
bench: build
	test/bench/run $(PARTS)

# Renews the profile by which the compiler optimizes the command path: see docs/performance.md.
profile:
	go test -trimpath ./internal/target/srp -run '^$$' -bench 'Channels|Files' -skip 'Channels/.*/channels=2' -benchtime 10s \
		-o bin/srp.test -cpuprofile cmd/srptd/default.pgo

# "go test -list" prints a package's name after its fuzzers.
fuzz: cgo-packages
	list=$$(go test -list '^Fuzz' ./...) && echo "$$list" | tac | awk '/^ok/ { package = $$2 } /^Fuzz/ { print package, "^" $$1 "$$" }' | \
		xargs -t -L 1 -P $(FUZZERS_AT_ONCE) sh -c 'go test -run "^$$" -fuzz "$$1" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s "$$0"'

# The long forms of tests that are short in "make test": see docs/internals/testing.md.
soak: soak-change soak-crash soak-hang soak-model soak-gateways soak-builtin soak-ceph soak-network soak-idle soak-lab soak-older soak-failover soak-ceph-lab soak-tutorial soak-upgrade soak-packages soak-attach

long_test := go test -count 1 -v -timeout 0

soak-change:
	$(long_test) ./test/soak -run '^TestCostOfChanges$$' -change.disks 5000

soak-crash:
	$(long_test) ./test/soak -run '^Test(Move)?Crashes$$' -crash.rounds $(SOAK_ROUNDS)

soak-hang:
	$(long_test) ./test/soak -run '^TestHungStore$$' -hang.deadline

soak-model: cgo-packages
	$(long_test) -race ./internal/target/srp -run '^TestModel$$' -model.steps $(SOAK_STEPS)

soak-gateways:
	$(long_test) ./internal/ceph/gateway -run '^TestWorkFollowsChanges$$' -scale.gateways 16 -scale.disks 10000

soak-builtin:
	$(long_test) ./test/soak -run '^TestSoak$$' -soak.duration $(SOAK_MINUTES)m -soak.pause 10ms

soak-ceph: cgo-packages
	test/ceph/run -v -timeout 0 -run '^TestCephFailover$$' -ceph.rounds $(SOAK_CEPH_ROUNDS)
	test/ceph/run -v -run '^TestCeph(StoppedOSD|Scale)$$' -ceph.stall 1m -ceph.images 200
	test/ceph/run -v -timeout 0 -run '^TestCephLargeCluster$$' -ceph.shared 4096

soak-network: cgo-packages
	test/ceph/network -v -timeout 0 -run '^TestNetwork(Faults|SlowLink)$$' -network.rounds $(SOAK_NETWORK_ROUNDS) -network.slow 8

soak-idle:
	test/lab/run TestAllIdleHostAnswersProbes -idle.duration 70s

soak-lab:
	LAB_TIMEOUT=$$(($(SOAK_LAB_MINUTES) * 60 + 600)) test/lab/run TestIBSoak -soak.duration $(SOAK_LAB_MINUTES)m
	test/lab/run TestIBFrozenXFS -frozen.deadline

older_job    := TestIBStockToolsFindTargets|TestAllVerifiedIO|TestAllAttach$$
older_stores := TestRoCEBlockDevice|TestRoCEEachWayOfLocalIO|TestRoCERestartWaits
older_holds  := TestIBHeldStores|TestIBStale|TestIBWriteCacheTurnedOn

soak-older:
	LAB_KERNEL=6.1 test/lab/run '$(older_job)|$(older_stores)|$(older_holds)|TestIBStores|TestAloneIBStale|TestIWARPAttach'
	LAB_NO_IO_URING=1 LAB_FABRICS='ib roce' test/lab/run '$(older_job)|$(older_stores)|$(older_holds)'

soak-failover:
	tools=$$(test/lab/cluster-tools) && LAB_TAGS=cluster LAB_TIMEOUT=1200 \
		test/lab/run TestAloneIBFailover -failover.moves 20 -failover.kills 10 -cluster.tools "$$tools"

soak-attach:
	LAB_TAGS=times test/lab/run AttachTimes

soak-tutorial: deb
	test/tutorial/run

soak-ceph-lab:
	test/ceph/lab

releases := 00385043c74438d5e0bbc2e6f37f1c663c0dfc7e 19a53daea7b1de1d94f4deda80619b91ae3e8618

soak-upgrade: deb
	set -e; for release in $(releases); do \
		test/release/packages $$release bin/released; \
		LAB_TAGS=upgrade LAB_TIMEOUT=1800 test/lab/run TestAloneIBUpgrade; \
	done

soak-packages:
	TOOLS=$(TOOLS) test/packages
	LAB_TAGS=rpm test/lab/run TestAloneIBRPM

clean:
	rm -rf bin dist

$(golangci):
	CGO_ENABLED=0 GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(golangci_version)

$(nfpm):
	CGO_ENABLED=0 GOBIN=$(@D) go install github.com/goreleaser/nfpm/v2/cmd/nfpm@$(nfpm_version)
