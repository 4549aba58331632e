# shellcheck shell=bash
# For the scripts beside it, whose first argument is the program: moves into a folder of their own.
program=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
set -x

fails_with() {
  if "$program" "${@:2}" > output 2> error; then return 1; fi
  grep -q -- "$1" error
}
