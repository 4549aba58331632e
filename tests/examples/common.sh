# shellcheck shell=bash
# For the scripts beside it, whose first argument is the program: moves into a folder of their own.
if ((BASH_VERSINFO[0] < 5)); then # macOS's own goes on after a [[ ]] that fails, despite set -e.
  echo "These scripts need bash 5; on macOS, brew install bash" >&2
  exit 1
fi
if [[ $OSTYPE == darwin* ]]; then # They use GNU's sed, grep and timeout.
  for formula in coreutils gnu-sed grep; do PATH=$(brew --prefix "$formula")/libexec/gnubin:$PATH; done
fi
program=$1
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
set -x

fails_with() {
  if "$program" "${@:2}" > output 2> error; then return 1; fi
  grep -q -- "$1" error
}

# Its arguments are those that the program needs besides.
refuses_bad_devices() {
  local name
  for name in gpu cuda: cuda:-1 cuda:1x cuda:99999999999; do
    fails_with "'$name' is not cpu, cuda or cuda:N" "$@" --device "$name"
  done
  fails_with 'cuda:99 is not available' "$@" --device cuda:99
}
