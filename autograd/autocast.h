#pragma once

#include <memory>

#include <reel/autograd/tracer.h>
#include <reel/autograd/variable.h>

namespace reel {
namespace detail {
struct AutocastCopies;
}

/// How an op treats f16 and bf16. Under each, its forward and backward see such inputs as f32, its
/// result is rounded once, and what it saves stays narrow.
///
/// Reel's ops read halves where they lie, but a few rare paths work on a wider copy:
///  - second derivatives of fused ops, and the backward of `attention` by its mask;
///  - a normalization of numbers that are all equal, or extremely large or close together;
///  - `vector_norm` of an order other than 1, 2 and infinity, and the targets of losses that are
///    weighted or smoothed;
///  - `solve` and the other factorizations, `bernoulli`, `multinomial`, and arithmetic with a
///    number outside f32's range, which compute in f64.
enum class Precision {
  same,   ///< The result has its inputs' dtype. Under `Autocast` they may differ, and give f32.
  low,    ///< Likewise, but `Autocast` first casts them to its own dtype: products.
  high,   ///< Likewise, but under `Autocast` the result is f32: sums, softmax and losses.
  first,  ///< The result has input 0's dtype, and the others may always be f32: normalizations.
};

/// Mixed precision on this thread while it lives: products run on f16 or bf16 copies of their
/// inputs, and parameters and their gradients stay f32. It leaves f64 and backward passes alone.
/// Scopes nest, and one of f32 turns it off. `recompute` runs its function again as it ran first.
///
/// Sums stay in f32 along their whole length, as do attention's scores and weights. The gradients
/// of a parameter's uses are summed in f32, and on a CPU the one that `linear` or a convolution
/// gives an f32 weight is not rounded at all.
class Autocast {
 public:
  /// Throws unless the dtype is bf16, f16 or f32.
  [[nodiscard]] explicit Autocast(DType dtype = DType::bf16, detail::Statement&& statement = {});
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;
  ~Autocast();

 private:
  friend detail::AutocastCopies;

  detail::Named named_;
  std::unique_ptr<detail::AutocastCopies> copies_;
  detail::ScopedValue<DType> dtype_;
  detail::ScopedValue<Autocast*> innermost_;
};

/// Of this thread's innermost `Autocast`, and f32 outside any.
inline DType autocast_dtype() { return detail::tracer.autocast_dtype; }

/// x as a product gets it. The scope converts a parameter once for each value that it takes, and
/// as with `cast`, the result has the parameter's attributes and properties. A parameter whose
/// memory is borrowed, or was handed out for writing by `mutable_data`, `as_eigen` or `to_dlpack`,
/// may change unseen, and so is converted at each use.
Variable autocast(const Variable& x);

namespace detail {

inline bool holds_halves(const Variable& x) { return x.is_dense() && is_half(x.dtype()); }

inline bool awaits_autocast(const Variable& x) {
  return autocast_dtype() != DType::f32 && x.is_dense() && is_floating(x.dtype()) &&
         x.dtype() != DType::f64 && x.dtype() != autocast_dtype();
}

/// Anything but f16 and bf16 stays as it is.
inline Tensor in_f32(const Tensor& x) {
  return x.defined() && is_half(x.dtype()) ? x.to(DType::f32) : x;
}

/// Throws for float inputs that do not go together. The other inputs do not count.
DType result_dtype(const char* op, Precision precision, std::span<const Variable* const> inputs);

}  // namespace detail
}  // namespace reel
