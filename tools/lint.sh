#!/usr/bin/env bash
# Format and style checks of all code. ./dev lint installs the programs and calls this.
# clang-tidy is version 22 because older ones spend most of their time in system headers.
set -euo pipefail
cd "$(dirname "$0")/.."
git rev-parse --git-dir > /dev/null # Without git, the lists below would be silently empty.
files() { git ls-files --cached --others --exclude-standard "$@"; }
mapfile -t cpp < <(files '*.cpp' '*.cu' '*.h')
mapfile -t python < <(files '*.py')
mapfile -t shell < <(files '*.sh' dev .ci/run)

venv=build/lint-venv
[[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet -r tools/lint-requirements.txt

if [[ ${1:-} == --fix ]]; then
  clang-format-22 -i "${cpp[@]}"
  "$venv/bin/ruff" format --quiet "${python[@]}"
fi
clang-format-22 --dry-run --Werror "${cpp[@]}"
shellcheck "${shell[@]}"
"$venv/bin/ruff" format --check --quiet "${python[@]}"
"$venv/bin/ruff" check --quiet "${python[@]}"
"$venv/bin/mypy" "${python[@]}"
python3 -B tools/reference/build.py # Each public name has a comment, and a use in the tests.

# Nothing is built; this only lists the compile commands. Without BLAS they include Eigen's files,
# and clang-tidy gives the others their neighbours' flags. It reads the kernels as the simulator does.
cmake -S . -B build/lint -G Ninja -DREEL_BUILD_TESTS=ON -DREEL_BUILD_BENCHMARKS=ON -DREEL_BLAS=OFF \
  -DREEL_UNITY_LIBRARY=OFF -DREEL_UNITY_TESTS=OFF -DREEL_PRECOMPILE_HEADERS=OFF \
  -DCMAKE_DISABLE_FIND_PACKAGE_OpenMP=ON -DREEL_CUDA=SIMULATED -DREEL_LIBTORCH_DIR="${LIBTORCH:-}" > /dev/null
skipped=(':!backend/cuda/cudnn.cpp')
if [[ -z ${LIBTORCH:-} ]]; then
  echo "lint: there is no libtorch, so clang-tidy leaves out its side of the benchmarks" >&2
  skipped+=(':!bench/*libtorch_*.cpp')
fi

# Most of the time goes to reading the same headers, so CI reads the files of a folder together.
together() {
  awk -v is_wanted="${CI:-}" -v root="$PWD" '
    !is_wanted || /^bench\/|^examples\/([^\/]*$|gpt2)|no_cuda|no_nccl|absent|gemm_cblas|factorize_lapack/ ||
      (/^tests\// && !/^tests\/support\/|_(test|trial|calls)\.cpp$/) { print; next }
    { folder = $0; sub(/[^\/]*\./, "", folder) }
    folder in lines { lines[folder] = lines[folder] " \"--extra-arg=-include" root "/" $0 "\""; next }
    { lines[folder] = $0 " --checks=-bugprone-suspicious-include" }
    END { for (folder in lines) print lines[folder] }'
}
files '*.cpp' '*.cu' "${skipped[@]}" | together |
  xargs -P "$(getconf _NPROCESSORS_ONLN)" -L 1 clang-tidy-22 -p build/lint --quiet \
    --extra-arg=-Wno-unused-command-line-argument 2>&1 | # Some flags are for g++ alone.
  sed '/^[0-9]* warnings\{0,1\} generated\.$/d'
# The simulator has no cuDNN, so that one file is read with the real headers.
toolkit=$(PATH=$PATH:/usr/local/cuda/bin command -v nvcc || true)
toolkit=${toolkit%/bin/nvcc}/include
if [[ -f build/cudnn-frontend/include/cudnn_frontend.h && -f $toolkit/cudnn.h ]]; then
  clang-tidy-22 --quiet backend/cuda/cudnn.cpp -- -std=c++20 -DCUDNN_FRONTEND_SKIP_JSON_LIB \
    -Ibuild/lint/include -isystem build/cudnn-frontend/include -isystem "$toolkit" 2>&1 |
    sed '/^[0-9]* warnings\{0,1\} generated\.$/d'
else
  echo "lint: cuDNN's headers were not found, so clang-tidy leaves out the file that uses them" >&2
fi
echo "lint: clean"
