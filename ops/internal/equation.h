#pragma once

#include <array>
#include <bitset>
#include <string_view>

#include <reel/autograd/variable.h>
#include <reel/backend/scratch.h>

// The equation of an `einsum`. A *label* is a number for a letter, or for an axis under "...".
namespace reel::detail {

inline constexpr int kLabelCount = kMaxRank + 2 * 26;

using LabelList = ScratchVector<int>;
using LabelSet = std::bitset<kLabelCount>;

LabelSet set_of(const LabelList& labels);

struct Equation {
  /// Throws unless it is well formed and fits the shapes of the operands, which are defined.
  Equation(std::string_view text, std::span<const Variable> operands);

  /// The sizes of these labels.
  Shape shape_of(const LabelList& labels) const;

  ScratchVector<LabelList> inputs;  ///< With a label for each axis.
  LabelList output;
  std::array<int64_t, kLabelCount> sizes;  ///< After broadcasting.
};

}  // namespace reel::detail
