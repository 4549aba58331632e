#!/usr/bin/env bash
# inlined_kernels.sh NM LIBRARY. A multiply-add of vectors that is a function of its own means that
# some kernel calls it for each instruction, with its registers in memory.
set -euo pipefail
symbols=$("$1" --demangle "$2" | grep 'reel::simd::N_AVX')
grep -q '::run<' <<< "$symbols"
! grep ' reel::simd::N_AVX[23]::mul_add(' <<< "$symbols"
