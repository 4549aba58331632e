#!/usr/bin/env bash
# Packs what checks the CUDA back end on a machine that has only glibc, the driver and the
# toolkit's libraries. Its benchmarks need Python too, and use PyTorch if it is there.
# ./dev bundle installs the packages and calls this.
set -euo pipefail
cd "$(dirname "$0")/.."
build=build/bundle
name=reel-gpu-bundle
stage=$build/$name
archive=build/$name.tar.gz
limit_mib=40
programs=(unit_tests bench_gpu bench_accumulation bench_optimizers lstm gpt2_check)

rm -rf "$stage" "$archive"
# CMake itself reads CUDAARCHS only in a new folder.
architectures=-UCMAKE_CUDA_ARCHITECTURES
[[ -z ${CUDAARCHS:-} ]] || architectures=-DCMAKE_CUDA_ARCHITECTURES=$CUDAARCHS
# A shared Reel, so that the programs have one copy of the kernels between them. To stay small, its
# CPU kernels have only the baseline instruction set.
cmake -S . -B "$build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DREEL_CUDA=ON "$architectures" -DREEL_BLAS=OFF -DREEL_MPI=OFF -DREEL_INSTALL=OFF \
  -DREEL_BUILD_TESTS=ON -DREEL_BUILD_BENCHMARKS=ON \
  -DCMAKE_CXX_FLAGS=-DREEL_DISABLED_TARGETS=HWY_AVX3+HWY_AVX2 \
  -DBUILD_SHARED_LIBS=ON -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$PWD/$build/lib" \
  -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON -DCMAKE_INSTALL_RPATH="\$ORIGIN/../lib" > /dev/null
cmake --build "$build" --target "${programs[@]}"

mkdir -p "$stage"/{bench,bin,lib,tests}
for program in "${programs[@]}"; do cp "$build/bin/$program" "$stage/bin"; done
toolkit='cuda|cublas|cublasLt|cudnn[a-z_]*|cusolver|cusparse|nvJitLink|nvrtc[a-z-]*'
theirs="^(lib(c|m|mvec|dl|rt|pthread|$toolkit)\\.so|ld-linux)"
ldd "${programs[@]/#/$build/bin/}" | awk '$2 == "=>" { print $1, $3 }' | sort -u |
  while read -r library path; do
    [[ ${library##*/} =~ $theirs ]] || cp --dereference "$path" "$stage/lib/$library"
  done
strip --strip-unneeded "$stage"/bin/* "$stage"/lib/*
cp -r tests/golden "$stage/tests"
cp bench/{gpu_*,torch_*,tables}.py "$stage/bench"
cp bench/run_bundle.sh "$stage/run.sh"

bytes=$(du --summarize --bytes "$stage" | cut -f 1)
if ((bytes >= limit_mib << 20)); then
  du --all --human-readable --threshold=500K "$stage" >&2
  echo "bundle: it has $((bytes >> 20)) MiB; it must stay under $limit_mib" >&2
  exit 1
fi
tar --create --gzip --file "$archive" --directory "$build" "$name"
echo "bundle: $archive unpacks to $((bytes >> 10)) KiB; then run $name/run.sh"
