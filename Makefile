PYTHON ?= python3
PEER_PYTHON ?= python3.14
BIN := .venv/bin

# Container images often set this, and then each process that a test starts compiles every module again.
unexport PYTHONDONTWRITEBYTECODE

LTS_VERSION := 5.26.30
LTS_JAVA_HOME ?= /usr/lib/jvm/java-17-openjdk-$(shell dpkg --print-architecture 2>/dev/null)
LTS_TESTS ?= $(addprefix tests/neo4j/,plugin/test_procedures.py reading loading runs/test_writer.py runs/test_format_1.py)

# Succeeds for root on Debian. Anyone else is told what is missing. The lock serializes apt under make --jobs.
apt_install = [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null && flock Makefile apt-get update -qq \
	&& DEBIAN_FRONTEND=noninteractive flock Makefile apt-get install -y -qq --no-install-recommends $(1)

.PHONY: demo test test-lts test-wheel lint bench bench-setup browser lts-jdk neo4j-jars

demo: .venv/.installed
	$(BIN)/graphclust demo

test: .venv/.installed-dev browser
	$(BIN)/pytest --numprocesses=2 --dist=loadgroup

test-lts: .venv/.installed-dev lts-jdk
	JAVA_HOME="$(LTS_JAVA_HOME)" GRAPHCLUST_NEO4J_VERSION=$(LTS_VERSION) $(BIN)/pytest $(LTS_TESTS)

test-wheel: .venv/.installed-dev
	.ci/wheel

bench: bench-setup
	$(BIN)/python -m benchmarks.suite

bench-setup: .venv/.installed-bench .venv-peers/.installed

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-logo
	$(BIN)/mypy

browser:
	@command -v chromium >/dev/null && command -v chromedriver >/dev/null \
	|| { $(call apt_install,chromium chromium-driver fonts-liberation); } \
	|| { echo "The tests need chromium and chromedriver on PATH. On Debian: sudo apt-get install chromium chromium-driver"; \
	     exit 1; }

# Neo4j 5.26 runs on Java 17 or 21 only.
lts-jdk:
	@test -x "$(LTS_JAVA_HOME)/bin/javac" || { $(call apt_install,openjdk-17-jdk-headless); } \
	|| { echo "Neo4j 5.26 needs a JDK 17 or 21. Name it: make test-lts LTS_JAVA_HOME=PATH"; exit 1; }

# The tests would fetch these on first use.
neo4j-jars: .venv/.installed-dev
	$(BIN)/python -c "from graphclust.neo4j.jvm.toolchain import DEFAULT_VERSION, LTS_VERSION, fetch_server_jars; \
	fetch_server_jars(DEFAULT_VERSION); fetch_server_jars(LTS_VERSION)"

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' \
	|| { echo "graphclust needs Python 3.15. Name it: make PYTHON=python3.15"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

# Most modules of these packages are never imported, so each is compiled on first import.
.venv/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --editable '.[$*]'
	touch $@

# genieclust has no wheel for Python 3.15.
.venv-peers/.installed:
	@$(PEER_PYTHON) -m venv .venv-peers \
	|| { echo "The peer genieclust needs Python 3.14. Name it: make bench PEER_PYTHON=PATH"; exit 1; }
	.venv-peers/bin/pip install --quiet genieclust
	touch $@
