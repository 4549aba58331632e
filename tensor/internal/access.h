#pragma once

#include <reel/tensor/tensor.h>

namespace reel::detail {

/// Returns a number by which storages that exist already can be told from later ones.
uint64_t start_epoch();

/// What the library may do with a tensor, and its users may not.
struct TensorAccess {
  /// Any view of the same storage, `offset` elements on from the first of `tensor`. Unchecked.
  static Tensor view(const Tensor& tensor, const Shape& shape, const Strides& strides,
                     int64_t offset = 0) {
    return tensor.view(shape, strides, offset);
  }

  /// The tensor that holds its storage.
  static Tensor owner(const Tensor& tensor) {
    return Tensor(Ref<TensorImpl>::share(tensor.impl().owner));
  }

  static const void* header(const Tensor& tensor) { return tensor.impl_.get(); }

  static bool is_older_than(const Tensor& tensor, uint64_t epoch) {
    return tensor.impl().storage().epoch < epoch;
  }

  /// Whether its elements can change while its version stands.
  static bool may_change_unseen(const Tensor& tensor) {
    return tensor.is_borrowed() ||
           tensor.impl().storage().is_exposed.load(std::memory_order_relaxed);
  }

  /// Refuses all further writes to its storage.
  static void freeze(const Tensor& tensor) { tensor.impl().storage().is_read_only = true; }
};

}  // namespace reel::detail
