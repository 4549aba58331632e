# shellcheck shell=bash disable=SC2034 # ./dev uses these lists.
# What ./dev needs from the system, under Debian's names, and how it gets them.

for_library=(g++ cmake ninja-build ccache libhwy-dev libfmt-dev zlib1g-dev libopenblas-openmp-dev
  libcli11-dev nlohmann-json3-dev libeigen3-dev libcsv-dev libjpeg-dev libpng-dev libpcre2-dev
  libutf8proc-dev)
for_fashion=(dataset-fashion-mnist)
for_text=(dict-gcide)
for_hub=(curl ca-certificates)
for_ranks=(libopenmpi-dev openmpi-bin)
for_tests=(libgtest-dev libdlpack-dev libboost-context-dev pkg-config bash coreutils sed grep
  "${for_ranks[@]}")
for_bench=(libbenchmark-dev python3)
for_footprint=(valgrind)
for_clang=(clang libclang-rt-dev libomp-dev)
for_libcxx=(clang-19 libc++-19-dev libc++abi-19-dev googletest)
for_mpich=(libmpich-dev mpich)
for_arm=(g++-aarch64-linux-gnu qemu-user mmdebstrap)
for_reference=(doxygen python3)
for_lint=(git clang-format-22 clang-tidy-22 shellcheck python3-venv "${for_reference[@]}")

# Prints nothing for what comes with macOS and Xcode's tools, or what Homebrew lacks.
homebrew_name() {
  case $1 in
    cmake | ccache | doxygen | shellcheck | bash | coreutils | grep) echo "$1" ;;
    sed) echo gnu-sed ;;
    ninja-build) echo ninja ;;
    pkg-config) echo pkgconf ;;
    libhwy-dev) echo highway ;;
    libfmt-dev) echo fmt ;;
    libopenblas-openmp-dev) echo openblas ;;
    libcli11-dev) echo cli11 ;;
    nlohmann-json3-dev) echo nlohmann-json ;;
    libeigen3-dev) echo eigen ;;
    libcsv-dev) echo libcsv ;;
    libjpeg-dev) echo jpeg-turbo ;;
    libpng-dev) echo libpng ;;
    libpcre2-dev) echo pcre2 ;;
    libutf8proc-dev) echo utf8proc ;;
    libopenmpi-dev) echo open-mpi ;;
    libgtest-dev) echo googletest ;;
    libdlpack-dev) echo dlpack ;;
    libboost-context-dev) echo boost ;;
    libbenchmark-dev) echo google-benchmark ;;
    python3) echo python ;;
  esac
}

name_homebrew_packages() {
  local missing=() package formula prefix
  prefix=$(brew --prefix 2> /dev/null || true)
  for package; do
    formula=$(homebrew_name "$package")
    [[ -z $formula || -e $prefix/opt/$formula ]] || missing+=("$formula")
  done
  ((${#missing[@]} == 0)) || echo "dev: this needs packages; run: brew install ${missing[*]}" >&2
}

# Installs the Debian packages that are missing. Elsewhere it can only name them.
need() {
  local missing=() package sudo=()
  if [[ $(uname) == Darwin ]]; then
    name_homebrew_packages "$@"
    return
  elif ! command -v apt-get > /dev/null; then
    echo "dev: this needs your system's equivalents of these Debian packages: $*" >&2
    return
  fi
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "dev: installing ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq >&2 || true # One unreachable source need not stop the rest.
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2 ||
    echo "dev: going on without them; to install them, as root: apt-get install ${missing[*]}" >&2
}

# Unpacks Debian's ARM libraries in a folder, which leaves the system's own packages as they are.
unpack_arm_libraries() {
  local folder=$1 package packages=libstdc++6 link mode=root
  [[ ! -d $folder ]] || return 0
  ((EUID == 0)) || mode=chrootless
  for package in "${for_library[@]}" libgtest-dev libdlpack-dev; do
    [[ $package != *-dev ]] || packages+=,$package
  done
  echo "dev: unpacking ARM libraries in $folder" >&2
  rm -rf "$folder.part" && mkdir -p "$folder.part"
  # shellcheck source=/dev/null
  mmdebstrap --quiet --mode="$mode" --variant=extract --architectures=arm64 --include="$packages" \
    "$(source /etc/os-release && echo "$VERSION_CODENAME")" "$folder.part" \
    "${DEBIAN_MIRROR:-http://deb.debian.org/debian}"
  find "$folder.part/usr/lib" -lname '/*' | while read -r link; do
    ln --symbolic --force --relative --no-target-directory "$folder.part$(readlink "$link")" "$link"
  done
  mv "$folder.part" "$folder"
}
