#pragma once

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>
#include <reel/tensor/tensor.h>

// Checks of arguments that many ops share. Each error names `op`.
namespace reel::detail {

inline void require_defined(const char* op, const Tensor& x, const char* what) {
  if (!x.defined()) fail("{}: {} is undefined", op, what);
}

inline void require_float(const char* op, const Tensor& x) {
  if (!is_floating(x.dtype())) {
    fail("{}: got {} values of shape {}; it takes floats, so cast them to f32 or f64 first", op,
         x.dtype(), x.shape());
  }
}

inline void require_boolean(const char* op, const Tensor& mask) {
  if (mask.dtype() != DType::boolean) {
    fail("{}: got {} values of shape {}; a mask is boolean, as from x != 0", op, mask.dtype(),
         mask.shape());
  }
}

inline void require_same_device(const char* op, const Tensor& a, const Tensor& b) {
  if (a.device() != b.device()) fail_devices(op, a, b);
}

/// Ids, labels and such, on the device of `user`. They may come from the CPU, and from nowhere
/// else.
inline Tensor brought_to(const char* op, const Tensor& user, const Tensor& ids) {
  if (!ids.device().is_cpu()) require_same_device(op, user, ids);
  return ids.to(user.device());
}

/// Throws, with the cast that loses least.
[[noreturn]] void fail_dtypes(const char* op, const Tensor& a, const Tensor& b);

inline void require_same_dtype(const char* op, const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype()) fail_dtypes(op, a, b);
}

}  // namespace reel::detail
