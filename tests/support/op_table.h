#pragma once

#include "support/support.h"

// One row for each op, under the name that tools/golden/ gives it.
namespace reel::test {

using Shapes = std::vector<Shape>;

enum class Domain { any, positive };

struct OpRow {
  std::string name;
  DifferentiableFunction function;
  std::vector<Shapes> inputs;
  Domain domain = Domain::any;
  size_t required_inputs = 2;  ///< Any others may be undefined.
  int order = 2;               ///< Of the derivatives that are checked.
};

inline std::ostream& operator<<(std::ostream& out, const OpRow& row) { return out << row.name; }

#define OP(...) [](const Variables& x) -> Variable { return __VA_ARGS__; }

struct CommonShapes {
  std::vector<Shapes> one{{Shape{}}, {{19}}, {{2, 3}}, {{0}}, {{2, 0, 3}}};
  std::vector<Shapes> two{{{}, {}},     {{19}, {19}},        {{2, 3}, {3}},
                          {{}, {2, 3}}, {{2, 1, 3}, {4, 1}}, {{0, 3}, {1, 3}},
                          {{0}, {0}}};
  std::vector<Shapes> cube_or_empty{{{2, 3, 4}}, {{1, 5, 1}}, {{0, 3, 2}}, {{2, 0, 2}}};
};

std::vector<OpRow> basic_ops();
std::vector<OpRow> further_ops();
std::vector<OpRow> layer_ops();
std::vector<OpRow> indexing_ops();
std::vector<OpRow> shape_ops();
std::vector<OpRow> math_ops();
std::vector<OpRow> linalg_ops();
std::vector<OpRow> vision_ops();
std::vector<OpRow> sequence_ops();

inline std::vector<OpRow> op_table() {
  std::vector<OpRow> rows = basic_ops();
  for (const auto& more : {further_ops(), layer_ops(), indexing_ops(), shape_ops(), math_ops(),
                           linalg_ops(), vision_ops(), sequence_ops()})
    rows.insert(rows.end(), more.begin(), more.end());
  return rows;
}

/// Sample i has label 2 i + 1, modulo the number of classes.
Tensor labels_for(const Variable& logits);

}  // namespace reel::test
