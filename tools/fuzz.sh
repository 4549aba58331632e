#!/usr/bin/env bash
# Runs libFuzzer on each parser, as many at once as there are cores: fuzz.sh BUILD_DIR SECONDS.
# ./dev fuzz builds the program and calls this. An input that fails is left beside its log.
set -euo pipefail
export build=$1 seconds=$2
[[ $seconds =~ ^[1-9][0-9]*$ ]] || { echo "fuzz: '$seconds' is not a number of seconds" >&2 && exit 2; }

fuzz() {
  local log=$build/$1.log
  mkdir -p "$build/corpus/$1"
  if REEL_PARSER=$1 OMP_NUM_THREADS=1 "$build/bin/fuzzer" "$build/corpus/$1" -timeout=10 \
    -max_total_time="$seconds" -artifact_prefix="$build/$1-" 2> "$log"; then
    echo "$1: $(tail -n 1 "$log")"
  else
    echo "$1: failed; see $log" && return 1
  fi
}
export -f fuzz
# shellcheck disable=SC2016 # The inner shell expands it.
env -u REEL_PARSER "$build/bin/fuzzer" |
  xargs -P "$(getconf _NPROCESSORS_ONLN)" -n 1 bash -c 'fuzz "$0"'
