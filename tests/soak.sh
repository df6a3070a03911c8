#!/usr/bin/env bash
# The long versions of the tests, about three hours in all. `make soak` builds the plugins and runs this.
#
#   tests/soak.sh [PART...]     PART is hour, valgrind, developer, faults or fuzz; the default is all
#
# SOAK_SEED chooses the random mix, and is otherwise taken from the clock.
set -euo pipefail
cd "$(dirname "$0")/.."
export SOAK_SEED=${SOAK_SEED:-$(date +%s)}

cluster_tests() {
    "${CARGO:-cargo}" test --locked --features cluster --test cluster -- --nocapture "$@"
}

# The test itself fails if slurmctld's memory grows.
hour() {
    SOAK_SECONDS=3600 SOAK_JOBS=105000 cluster_tests soak::
}

# Slurm has errors and leaks of its own, so only reports with a frame of ours count. The dynamic
# loader's is_dst reads whole words of a run path, which valgrind wrongly reports.
valgrind() {
    local logs=$PWD/target/soak-valgrind
    rm -rf "$logs" && mkdir -p "$logs"
    # A reconfigure executes slurmctld afresh, and the plugins are unloaded before leaks are counted.
    local options="--trace-children=yes --trace-children-skip=*/true --keep-debuginfo=yes --fair-sched=yes
        --leak-check=full --show-leak-kinds=definite --num-callers=50 --log-file=$logs/%p.%n.log"
    SOAK_SECONDS=${SOAK_SECONDS:-300} SOAK_JOBS=${SOAK_JOBS:-2000} SOAK_WRAPPER="valgrind $options" \
        cluster_tests soak::
    grep -q 'LEAK SUMMARY' "$logs"/*.log
    sed 's/^==[0-9]*== *//' "$logs"/*.log |
        awk -v RS= -v ORS='\n\n' '
            /(at|by) 0x[^\n]*(balanced|\.rs:)/ && !/: is_dst / { print; found = 1 }
            END { exit found }'
}

# Such a build asserts that each of Slurm's functions is called with the locks that it needs.
developer() {
    local tree=$PWD/build/developer-src prefix=$PWD/build/developer
    [ -e "$prefix/.built" ] || slurm_headers/prepare-slurm.sh "$tree" "$prefix" --enable-developer
    touch "$prefix/.built"
    export SLURM_TREE=$tree SLURM_PREFIX=$prefix BALANCED_PLUGINS=$PWD/build/developer-plugins
    make plugins
    SOAK_SECONDS=${SOAK_SECONDS:-300} SOAK_JOBS=${SOAK_JOBS:-6000} cluster_tests soak::
}

faults() {
    SOAK=1 cluster_tests faults::
}

fuzz() {
    FUZZ_SECONDS=${FUZZ_SECONDS:-600} "${CARGO:-cargo}" test --locked --profile fuzz --test fuzz_readers -- --nocapture
}

(($#)) || set -- hour valgrind developer faults fuzz
for part; do
    case $part in
    hour) hour ;;
    valgrind) valgrind ;;
    developer) (developer) ;;
    faults) faults ;;
    fuzz) fuzz ;;
    *)
        echo "soak.sh: no part is named $part" >&2
        exit 2
        ;;
    esac
    echo "soak.sh: $part passed"
done
