#!/usr/bin/env bash
# The project's tasks. Run it with no arguments for the list.
set -euo pipefail
cd "$(dirname "$0")"

usage() {
    cat <<'END'
./x test [ARGS]    get the servers that the tests need, then lint and test everything; ARGS go to the test programs
./x lint           check the formatting, and run clippy, ruff, mypy, eslint and tsc with warnings denied
./x fmt            format everything
./x docs           bring the pages that are made from the code up to date, and check the others
./x package        make target/package/onceward-VERSION-PLATFORM.tar.gz, which runs with no Rust
./x soak [TIME]    run the simulation and the random chaos test side by side, for 90s, 30m or 8h (10m if not given)
./x bench [ARGS]   run the benchmark; `./x bench --help` lists ARGS
END
}

# Guest code has workspaces of its own. Here they are built natively, into one folder.
guests=(sdk plugins tests/plugins)
python_plugin=tests/plugins/conform-python
python_code=(sdk/python templates/python tests/producers "$python_plugin/src")
js_plugin=tests/plugins/conform-js
js_code=(sdk/js templates/js "$js_plugin/src")

if [ "$(id -u)" = 0 ]; then
    # Under root, PostgreSQL runs as another user, who cannot read root's home.
    cache=/var/cache/onceward
else
    cache=${XDG_CACHE_HOME:-$HOME/.cache}/onceward
fi

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }

step() {
    say "$*"
    "$@"
}

# The profile and the set of packages are always the same, so that all tasks share one build of the libraries.
host() { step cargo "$1" --release --workspace "${@:2}"; }

guest() {
    CARGO_TARGET_DIR=$PWD/target/guest-native step cargo "$2" --manifest-path "$1/Cargo.toml" --workspace "${@:3}"
}

# conda PACKAGE PROGRAM: installs a conda-forge package into the cache, once, and prints the folder of its programs.
conda() {
    local prefix=$cache/${1/=/-}
    if [ ! -x "$prefix/bin/$2" ]; then
        has micromamba || return 1
        step micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge "$1" >&2 || return 1
    fi
    echo "$prefix/bin"
}

conda_postgres() { conda postgresql=18 initdb; }

system_postgres() {
    local initdb
    initdb=$(command -v initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' | sort -V | tail -n 1) || return 1
    dirname "$initdb"
}

# need_postgres FIRST SECOND: takes PostgreSQL from the first of two sources that has it.
need_postgres() {
    ONCEWARD_TEST_POSTGRES_BIN=${ONCEWARD_TEST_POSTGRES_BIN:-$("$1" || "$2")} ||
        fail "PostgreSQL is missing. Install it (apt install postgresql, brew install postgresql) or micromamba," \
            "or set ONCEWARD_TEST_POSTGRES_BIN to the folder that holds initdb."
    export ONCEWARD_TEST_POSTGRES_BIN
    say "PostgreSQL is in $ONCEWARD_TEST_POSTGRES_BIN"
}

system_valkey() { has valkey-server && dirname "$(command -v valkey-server)"; }

need_valkey() {
    ONCEWARD_TEST_VALKEY_BIN=${ONCEWARD_TEST_VALKEY_BIN:-$(system_valkey || conda valkey-server valkey-server)} ||
        fail "valkey-server is missing. Install it (apt install valkey-server, brew install valkey) or micromamba," \
            "or set ONCEWARD_TEST_VALKEY_BIN to the folder that holds it."
    export ONCEWARD_TEST_VALKEY_BIN
    say "Valkey is in $ONCEWARD_TEST_VALKEY_BIN"
}

# venv FOLDER PROJECT: installs the project's requirements.txt into a Python environment in that folder.
venv() {
    step python3 -m venv "$1" ||
        fail "Python 3.11 or later is missing. Install it (apt install python3-venv, brew install python)."
    (cd "$2" && step "$1/bin/pip" install --quiet --requirement requirements.txt)
    touch "$1/bin/installed"
}

# Other people's libraries make the bytes that the formats are tested with.
need_producers() {
    local folder
    folder=$cache/producers-$(cksum <tests/producers/requirements.txt | cut -d ' ' -f 1)
    [ -e "$folder/bin/installed" ] || venv "$folder" tests/producers
    export ONCEWARD_TEST_PRODUCERS_PYTHON=$folder/bin/python
}

need_seaweedfs() {
    ONCEWARD_TEST_SEAWEEDFS_BIN=${ONCEWARD_TEST_SEAWEEDFS_BIN:-$(conda seaweedfs=4.18 weed)} ||
        fail "SeaweedFS is missing. Install micromamba, or set ONCEWARD_TEST_SEAWEEDFS_BIN to the folder that holds weed."
    export ONCEWARD_TEST_SEAWEEDFS_BIN
    say "SeaweedFS is in $ONCEWARD_TEST_SEAWEEDFS_BIN"
}

# DuckDB's own package of its command.
pypi_duckdb() {
    local prefix=$cache/duckdb-2.0.1
    if [ ! -x "$prefix/bin/duckdb" ]; then
        step python3 -m venv "$prefix" >&2 || return 1
        step "$prefix/bin/pip" install --quiet --only-binary :all: duckdb-cli==2.0.1 >&2 || return 1
    fi
    echo "$prefix/bin/duckdb"
}

need_duckdb() {
    ONCEWARD_TEST_DUCKDB=${ONCEWARD_TEST_DUCKDB:-$(pypi_duckdb)} ||
        fail "DuckDB is missing. Install Python (apt install python3-venv), or set ONCEWARD_TEST_DUCKDB to the program."
    export ONCEWARD_TEST_DUCKDB
}

need_chromium() {
    { [ -n "${ONCEWARD_TEST_CHROMIUM:-}" ] || has chromium || has chromium-browser; } &&
        { [ -n "${ONCEWARD_TEST_CHROMEDRIVER:-}" ] || has chromedriver; } ||
        fail "Chromium or its driver is missing. Install them (apt install chromium chromium-driver)," \
            "or set ONCEWARD_TEST_CHROMIUM and ONCEWARD_TEST_CHROMEDRIVER to the two programs."
}

need_node() {
    has npm && node -e 'process.exit(parseInt(process.versions.node) >= 26 ? 0 : 1)' ||
        fail "Node.js 26 or later is missing, with npm. Install it from https://nodejs.org."
}

# npm_tools FOLDER: installs what its lock file names.
npm_tools() {
    need_node
    [ "$1/node_modules/.package-lock.json" -nt "$1/package-lock.json" ] || step npm --prefix "$1" ci --ignore-scripts
}

# console SCRIPT: runs a script of the console's package.json.
console() {
    npm_tools host/onceward/console
    step npm --prefix host/onceward/console run --silent "$1"
}

# js TOOL ARGS and py TOOL ARGS: the tools for all code in a language are those of its conformance plugin.
js() {
    npm_tools "$js_plugin"
    step "$js_plugin/node_modules/.bin/$1" "${@:2}"
}

py() {
    local tools=$python_plugin/.venv/bin
    [ "$tools/installed" -nt "$python_plugin/requirements.txt" ] || venv "$PWD/$python_plugin/.venv" "$python_plugin"
    step "$tools/$1" "${@:2}"
}

# The types are checked against bindings that are made from the WIT.
lint_languages() {
    rm -rf target/wit
    py ruff format --check --no-cache "${python_code[@]}"
    py ruff check --no-cache "${python_code[@]}"
    py componentize-py --quiet --wit-path wit --world plugin bindings target/wit/python
    local mypy=(mypy --strict --cache-dir target/mypy --follow-imports silent)
    MYPYPATH=target/wit/python py "${mypy[@]}" sdk/python/src sdk/python/tests "$python_plugin/src"
    py "${mypy[@]}" templates/python
    js prettier --check --print-width 120 "${js_code[@]}"
    js eslint --max-warnings 0 --config "$js_plugin/eslint.config.js" "${js_code[@]}"
    js jco guest-types wit --quiet --out-dir target/wit/js
    js tsc --project "$js_plugin"
}

format() {
    local workspace
    for workspace in . "${guests[@]}"; do
        step cargo fmt --manifest-path "$workspace/Cargo.toml" --all "$@"
    done
}

lint() {
    local workspace
    format --check
    console lint
    lint_languages
    for workspace in "${guests[@]}"; do
        guest "$workspace" clippy --all-targets -- --deny warnings
    done
    host clippy --all-targets -- --deny warnings
}

run_tests() {
    local workspace
    for workspace in "${guests[@]}"; do
        guest "$workspace" test -- "$@"
    done
    py pytest --quiet -p no:cacheprovider sdk/python/tests
    step node --test sdk/js/tests/*.test.ts
    # A first build of the plugins takes minutes, which no test's deadline should have to cover.
    host build --bins
    local plugin target=${CARGO_TARGET_DIR:-target}
    ONCEWARD_TEST_BUILT=$(cd "$target" && pwd)/built-plugins
    export ONCEWARD_TEST_BUILT
    for plugin in plugins/*/src tests/plugins/*/src; do
        plugin=${plugin%/src}
        step "$target/release/onceward" build "$plugin" --out "$ONCEWARD_TEST_BUILT/${plugin//\//-}.wasm"
    done
    # End-to-end tests mostly wait, so more of them run at once than a small machine has cores.
    RUST_TEST_THREADS=${RUST_TEST_THREADS:-6} host test --no-fail-fast -- "$@"
}

seconds() {
    [[ $1 =~ ^([1-9][0-9]{0,8})([smh])$ ]] || fail "'$1' is not a length of time; write one like 90s, 30m or 8h."
    case ${BASH_REMATCH[2]} in
    s) echo "${BASH_REMATCH[1]}" ;;
    m) echo $((BASH_REMATCH[1] * 60)) ;;
    h) echo $((BASH_REMATCH[1] * 3600)) ;;
    esac
}

soak() {
    local failed=()
    host test --no-run --test simulation --test chaos
    # The simulation would take all the processor time that it is given, and the real hosts need some.
    # As a process group of its own, it can be ended whole.
    set -m
    nice cargo test --release --workspace --test simulation the_promise_holds -- --nocapture &
    set +m
    trap 'kill -- -$!; exit 130' INT TERM
    host test --test chaos a_random_mix_of_faults -- --nocapture || failed+=(chaos)
    wait $! || failed+=(simulation)
    [ ${#failed[@]} = 0 ] || fail "the soak failed in: ${failed[*]}. The seed is printed above."
}

case ${1:-} in
test)
    need_postgres system_postgres conda_postgres
    need_valkey
    need_seaweedfs
    need_duckdb
    need_chromium
    need_producers
    lint
    run_tests "${@:2}"
    ;;
soak)
    ONCEWARD_SOAK_SECONDS=$(seconds "${2:-10m}")
    export ONCEWARD_SOAK_SECONDS
    need_postgres system_postgres conda_postgres
    soak
    ;;
lint) lint ;;
docs) ONCEWARD_WRITE_DOCS=1 host test --bin onceward manual:: -- --test-threads 1 ;;
package)
    host build --locked --bin onceward
    step deploy/package "${CARGO_TARGET_DIR:-target}/release/onceward" "${CARGO_TARGET_DIR:-target}/package"
    ;;
fmt)
    format
    console format
    py ruff format --no-cache "${python_code[@]}"
    js prettier --write --print-width 120 --log-level warn "${js_code[@]}"
    ;;
bench)
    need_postgres conda_postgres system_postgres
    host build --bins
    # /tmp is often in memory, where fsync costs nothing.
    TMPDIR=${TMPDIR:-/var/tmp} exec "${CARGO_TARGET_DIR:-target}/release/onceward-bench" "${@:2}"
    ;;
-h | --help) usage ;;
*)
    usage >&2
    exit 2
    ;;
esac
