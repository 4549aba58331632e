#pragma once

#include <cstdint>

// FNV-1a, a word at a time. Checkpoints of the examples hold these hashes.

constexpr uint64_t kFnvStart = 0xCBF29CE484222325;

constexpr uint64_t fnv_mixed(uint64_t hash, uint64_t word) { return (hash ^ word) * 0x100000001B3; }
