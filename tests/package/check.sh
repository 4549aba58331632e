#!/usr/bin/env bash
# Builds and runs the quickstart outside the checkout, as a user's project would.
#   check.sh installed BUILD_DIR [CMAKE_ARGS...]   from a CPack archive, by find_package and pkg-config
#   check.sh fetched [CMAKE_ARGS...]               through FetchContent, from the last commit
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# build_by_pkg_config FOLDER MODULE PROGRAM, and run it.
build_by_pkg_config() {
  # xargs reads the backslashes that pkg-config puts before spaces.
  { echo "${CXXFLAGS:-}" && PKG_CONFIG_PATH=$1 pkg-config --cflags --libs "$2"; } |
    xargs "${CXX:-c++}" "$root/tests/package/consumer/$3" -o "$scratch/by_pkg_config"
  DYLD_LIBRARY_PATH=$1/.. LD_LIBRARY_PATH=$1/..${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} "$scratch/by_pkg_config"
}

check_pkg_config() {
  build_by_pkg_config "$1" reel-data own_data.cpp
  [[ ! -e $1/reel-dist.pc ]] || build_by_pkg_config "$1" reel-dist ranks.cpp
}

case $1 in
  installed)
    cpack --config "$2/CPackConfig.cmake" -B "$scratch" > /dev/null
    mkdir "$scratch/moved prefix"
    tar -xf "$scratch"/reel-*.tar.gz -C "$scratch/moved prefix" --strip-components 1
    check_pkg_config "$(dirname "$(find "$scratch/moved prefix" -name reel.pc)")"
    source=("-DCMAKE_PREFIX_PATH=$scratch/moved prefix")
    shift 2
    ;;
  fetched)
    source=("-DREEL_GIT_URL=file://$root" "-DREEL_GIT_TAG=$(git -C "$root" rev-parse HEAD)")
    shift
    ;;
  *) echo "check.sh: '$1' is neither installed nor fetched" >&2; exit 2 ;;
esac

mkdir "$scratch/project"
cp "$root"/tests/package/consumer/* "$root/examples/quickstart.cpp" "$scratch/project"
cmake -S "$scratch/project" -B "$scratch/build" "${source[@]}" "$@"
cmake --build "$scratch/build" --parallel "$(getconf _NPROCESSORS_ONLN)"
"$scratch/build/quickstart" | tee "$scratch/output"
# Guessing would give 0.693.
grep -q '^step 200: loss 0\.0' "$scratch/output"
"$scratch/build/own_data"
[[ ! -e $scratch/build/ranks ]] || "$scratch/build/ranks"
