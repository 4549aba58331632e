#pragma once

#include "workloads.h"

namespace in_reel {

/// Formulas in `fuse`, and what fused_formulas.py holds them against.
std::vector<bench::Entry> fused_workloads();

}  // namespace in_reel
