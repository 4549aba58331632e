#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include <reel/backend/device.h>
#include <reel/backend/dtype.h>
#include <reel/base/ref.h>
#include <reel/tensor/shape.h>

// What a Tensor points to. It is in a public header only so that the accessors can be inlined.
namespace reel::detail {

/// Steps between neighbours along each axis, in elements. Never negative.
using Strides = std::array<int64_t, kMaxRank>;

/// The memory that a tensor and its views share.
struct Storage {
  enum class Kind : uint8_t {
    none,      ///< Of a view, which uses its owner's.
    borrowed,  ///< Somebody else's to free. The function that tells them follows the header.

    after_header,  ///< In the same pooled block as its TensorImpl.
    buffer,        ///< From `allocate_buffer`.
  };

  std::atomic<uint64_t> version = 0;
  uint64_t epoch = 0;  ///< In which it was allocated.
  Device device;
  Kind kind = Kind::none;
  bool is_read_only = false;
  std::atomic<bool> is_exposed = false;  ///< Whether a program has had a pointer to write through.
};

/// The tensor that made a storage holds it, and its views hold that tensor. So a new tensor is one
/// allocation, and if it is small its data is too.
struct TensorImpl : RefCounted {
  TensorImpl(const Shape& sizes, DType element, int64_t count)
      : dtype(element), numel(count), shape(sizes) {}
  static void destroy(TensorImpl* impl) noexcept;

  Storage& storage() const { return owner->own_storage; }

  DType dtype;
  bool is_contiguous = true;
  std::byte* data = nullptr;
  int64_t numel;
  TensorImpl* owner = this;  ///< Not this in a view, which holds a reference to it.
  Storage own_storage;
  Shape shape;
  Strides strides;
};

}  // namespace reel::detail
