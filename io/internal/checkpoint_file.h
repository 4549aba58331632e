#pragma once

#include <optional>
#include <tuple>

#include <reel/io/internal/safetensors_file.h>

// The checkpoint format, which docs/files.md describes: named tensors under a version and
// checksums, in a safetensors file.
namespace reel::detail {

/// Before the name of a frozen weight, whose digest is there in its place.
constexpr const char* kFrozenPrefix = "reel.frozen.";

/// A tensor that is there under several names is stored once.
void write_checkpoint(const std::string& path, const NamedTensors& tensors,
                      const PieceSource& source = {});

/// Checks it all. The names of a tensor that is stored once give the same Tensor, which is a
/// stand-in if all of them pass the filter.
NamedTensors read_checkpoint(InputFile& file, const NameFilter& is_left_out = {});

/// Equal for tensors that are the same elements in the same order. Empty ones have none.
using TensorIdentity = std::tuple<const void*, DType, std::vector<int64_t>>;
std::optional<TensorIdentity> identity_of(const Tensor& tensor);

}  // namespace reel::detail
