#include <reel/ops/internal/equation.h>

#include <algorithm>
#include <numeric>

#include <reel/base/internal/fail.h>

namespace reel::detail {
namespace {

// Their labels follow those of the ellipsis, whose last axis is always kMaxRank - 1.
constexpr std::string_view kSubscripts = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

std::string name_of_label(int label) {
  return label < kMaxRank ? "an axis under '...'"
                          : fmt::format("'{}'", kSubscripts[label - kMaxRank]);
}

// The subscripts of an operand, or of the output.
struct Subscripts {
  Subscripts(std::string_view equation, std::string_view text) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (const size_t letter = kSubscripts.find(text[i]); letter != std::string_view::npos) {
        letters.push_back(kMaxRank + static_cast<int>(letter));
      } else if (text.substr(i, 3) == "..." && !has_ellipsis) {
        has_ellipsis = true;
        before_ellipsis = std::ssize(letters);
        i += 2;
      } else if (text[i] != ' ') {
        fail(R"(einsum: cannot read "{}" in "{}"; subscripts are letters and at most one "...")",
             text.substr(i), equation);
      }
    }
  }

  LabelList labels(int under_ellipsis) const {
    LabelList all = letters;
    if (!has_ellipsis) return all;
    const auto first = all.insert(all.begin() + before_ellipsis, under_ellipsis, 0);
    std::iota(first, first + under_ellipsis, kMaxRank - under_ellipsis);
    return all;
  }

  LabelList letters;
  bool has_ellipsis = false;
  int64_t before_ellipsis = 0;
};

LabelList labels_of_operand(std::string_view equation, std::string_view own, const Shape& shape) {
  const Subscripts subscripts(equation, own);
  const int64_t spare = shape.rank() - std::ssize(subscripts.letters);
  if (spare < 0 || (spare > 0 && !subscripts.has_ellipsis)) {
    fail(R"(einsum: "{}" in "{}" does not fit the shape {}; it needs a letter for each axis)", own,
         equation, shape);
  }
  return subscripts.labels(static_cast<int>(spare));
}

void note_label_sizes(std::string_view equation, const LabelList& labels, const Shape& shape,
                      std::span<int64_t> sizes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int label = labels[axis];
    if (shape[static_cast<int>(std::ranges::find(labels, label) - labels.begin())] != shape[axis]) {
      fail("einsum: in \"{}\", {} takes a diagonal of {}; those axes must have one size", equation,
           name_of_label(label), shape);
    }
    if (sizes[label] == 1) sizes[label] = shape[axis];
    if (shape[axis] != 1 && shape[axis] != sizes[label]) {
      fail("einsum: in \"{}\", {} has the sizes {} and {}; they must be equal or contain a 1",
           equation, name_of_label(label), sizes[label], shape[axis]);
    }
  }
}

using LabelCounts = std::array<int, kLabelCount>;

LabelList implicit_output(const LabelCounts& uses) {
  LabelList output;
  for (int label = 0; label < kLabelCount; ++label) {
    if (label < kMaxRank ? uses[label] > 0 : uses[label] == 1) output.push_back(label);
  }
  return output;
}

LabelList explicit_output(std::string_view equation, std::string_view text,
                          const LabelCounts& uses) {
  const auto unused = std::count(uses.begin(), uses.begin() + kMaxRank, 0);
  LabelList output = Subscripts(equation, text).labels(kMaxRank - static_cast<int>(unused));
  for (const int label : output) {
    if (uses[label] == 0 || std::ranges::count(output, label) > 1) {
      fail("einsum: the output of \"{}\" has {}; it may have each letter of the operands once",
           equation, name_of_label(label));
    }
  }
  return output;
}

}  // namespace

LabelSet set_of(const LabelList& labels) {
  LabelSet set;
  for (const int label : labels) set.set(label);
  return set;
}

Equation::Equation(std::string_view text, std::span<const Variable> operands) {
  const size_t arrow = text.find("->");
  std::string_view rest = text.substr(0, arrow);
  if (const auto count = std::ranges::count(rest, ',') + 1; count != std::ssize(operands))
    fail("einsum: \"{}\" is for {} operands, and got {}", text, count, operands.size());
  sizes.fill(1);
  LabelCounts uses{};
  for (const Variable& operand : operands) {
    const std::string_view own = rest.substr(0, rest.find(','));
    rest.remove_prefix(std::min(own.size() + 1, rest.size()));
    inputs.push_back(labels_of_operand(text, own, operand.shape()));
    note_label_sizes(text, inputs.back(), operand.shape(), sizes);
    for (const int label : inputs.back()) ++uses[label];
  }
  output = arrow == std::string_view::npos ? implicit_output(uses)
                                           : explicit_output(text, text.substr(arrow + 2), uses);
  if (output.size() > kMaxRank) {
    fail("einsum: the output of \"{}\" has {} axes; a tensor has at most {}", text, output.size(),
         kMaxRank);
  }
}

Shape Equation::shape_of(const LabelList& labels) const {
  Shape shape;
  for (const int label : labels) shape.push_back(sizes[label]);
  return shape;
}

}  // namespace reel::detail
