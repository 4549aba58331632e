#!/usr/bin/env bash
# How jobs start and end: jobs.sh PROGRAM LAUNCHER... The launcher's last word takes the count of ranks.
set -euo pipefail
launcher=("${@:2}")
# shellcheck source=tests/examples/common.sh
source "$(dirname "$0")/../examples/common.sh"

on() { timeout 60 "${launcher[@]}" "$1" "$program" "${@:2}"; }

# It must end by itself, with this message, and leave the checkpoint of the second step.
ends_with() {
  local status=0
  on 3 "$2" "$3" run > output 2>&1 || status=$?
  ((status != 0 && status != 124))
  grep -E "$1" output
  [[ $("$program" resumes 0 run) == '1 ranks, 6 steps' ]]
}

[[ $(on 3 lives 1 run) == '3 ranks, 4 steps' ]]
[[ $(on 2 resumes 0 run) == '2 ranks, 8 steps' ]]
ends_with 'rank 1 has ended' throws 0
ends_with "rank 1 at 'an exception" throws 1
ends_with "rank 1 at 'the end" returns 1
ends_with 'rank 1 .*signal 9|Killed \(signal 9\)' dies 0 # Open MPI's words, or MPICH's.
ends_with 'waited 2 s for rank 1,' is-stuck 1
on 2 own-mpi
on 2 huge
on 2 forks

# Ranks share out the machine's cores, whether or not the launcher binds them by default.
unset OMP_NUM_THREADS
cores=$("$program" threads)
half=$((cores > 1 ? cores / 2 : 1))
[[ $(on 2 threads) == "$half" ]]
unset OMPI_MCA_hwloc_base_binding_policy
[[ $(on 1 threads) == "$cores" && $(on 2 threads) == "$half" ]]
