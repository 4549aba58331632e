#pragma once

#include <string>

#include <reel/tensor/tensor.h>

namespace reel::io {

/// Reads an IDX file, the format of MNIST and its kin, gzipped or not. Signed bytes and 16-bit
/// integers become i32. A file that holds more or less than its header says is an Error, and memory
/// follows what it holds, not what it claims. The result is on the CPU.
Tensor read_idx(const std::string& path);

}  // namespace reel::io
