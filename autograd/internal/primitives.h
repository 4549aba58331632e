#pragma once

#include <concepts>
#include <span>

#include <reel/autograd/node.h>
#include <reel/backend/internal/squares.h>
#include <reel/base/function_ref.h>
#include <reel/tensor/internal/stored_rows.h>

// The ops that the engine itself needs. They take dense and sparse variables, which stand for the
// same tensors, and are recorded like any others so that gradients can be differentiated again.
namespace reel::detail {

/// The numbers that it holds: all of a dense one, and the listed rows of a sparse one with any
/// padding.
inline const Tensor& stored_values(const Variable& x) {
  return x.is_dense() ? x.value() : StoredRows::values(x.selected_rows());
}

/// Null unless it is sparse, and those have yet to be written out. Asking for them does that.
inline const RowRecipe* recipe_of(const Variable& x) {
  return x.is_dense() ? nullptr : StoredRows::recipe(x.selected_rows());
}

/// `is_exclusive`, where a dense one's axes may lie in any order.
bool is_reusable(const Variable& x);

/// Whether x is as a gradient of `like` is stored: gapless in that one's order of axes, which is
/// row-major if it is undefined. Sparse ones are, with contiguous values.
bool lies_like(const Tensor& like, const Variable& x);
/// x if it does, and else a recorded copy that does.
Variable laid_out_like(const Tensor& like, Variable x);
/// Likewise, but always a copy.
Variable copy_like(const Tensor& like, const Variable& x, DType dtype);

/// Of its stored values, and 0 unless they are floats. It is finite exactly when they all are.
Squares squares_of(const Variable& x);

/// Records, where that is wanted, that the new constant `result` equals the sum of `terms`,
/// whatever the dtypes and forms. A copy, a cast and a merge are sums of one term.
Variable as_sum(const char* name, Variable result, std::span<const Variable* const> terms);

/// A contiguous copy in `dtype`, sparse if x is.
Variable copy(const Variable& x, DType dtype);

/// The op `cast`, with the constant that `convert` returns as its result. The cast of a parameter
/// to a float dtype has a copy of its attributes, and sees its properties.
Variable cast_by(const Variable& x, FunctionRef<Variable()> convert);
/// Whether it is a cast from f32 to f16 or bf16, of an input that needs a gradient.
bool is_narrowing_cast(const Node& node);
/// A constant with x's values in `dtype`, sparse if x is.
Variable converted(const Variable& x, DType dtype);
/// That one is contiguous, and this one keeps the order of x's axes in memory.
Variable converted_in_order(const Variable& x, DType dtype);
/// x if it has that dtype, and else a recorded copy in x's order.
Variable in_dtype(Variable x, DType dtype);

/// x, noting that it depends on `flat_in` too, with a derivative of zero. So asking for the second
/// derivative of relu gives zeros, and not an input that is never reached.
Variable with_flat_inputs(const Variable& x, std::span<const Variable> flat_in);

/// These two return x where it is as asked already.
Variable merged(const Variable& x);
Variable densified(const Variable& x);

/// Selected rows with these values, at `ids` from `frozen_ids`.
Variable as_rows(int64_t height, const Tensor& ids, const Variable& values);

/// The rows of a dense or sparse x at such `ids`, as a dense variable. It is the transpose of
/// `as_rows`, and sends x a sparse gradient.
Variable rows_at(const Variable& x, const Tensor& ids);

/// `function` of a dense x. Of a sparse one, its merged rows with `function` applied to their
/// values, which is right if that works on each row alone and keeps zero at zero.
template <std::invocable<const Variable&> Function>
Variable map_values(const Variable& x, const Function& function) {
  if (!x.is_sparse()) return function(x);
  const Variable unique = merged(x);
  const Tensor& ids = unique.selected_rows().rows();
  return as_rows(x.shape()[0], ids, function(rows_at(unique, ids)));
}

/// For a composite op whose last step is a view of a temporary: the result is no view to its user.
Variable as_own_result(Variable view);

void tell_watchers_of_read(const Tensor& tensor);
/// For a tensor that an op depends on and that is not among its inputs, such as ids.
inline void note_read(const Tensor& tensor) {
  if (tracer.watchers != nullptr) tell_watchers_of_read(tensor);
}

}  // namespace reel::detail
