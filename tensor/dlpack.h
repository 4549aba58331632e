#pragma once

// Handing tensors to and from NumPy, PyTorch and others without a copy. It needs DLPack 0.6 or
// later on your include path, so <reel/reel.h> leaves it out. It uses the unversioned form, for all
// of Reel's dtypes, on the CPU or with CUDA.

#include <dlpack/dlpack.h>

#include <array>
#include <string>
#include <vector>

#include <reel/tensor/tensor.h>

namespace reel {

namespace detail {

/// Booleans got their code in version 0.8.
inline uint8_t dlpack_code(DType dtype) {
  switch (traits_of(dtype).kind) {
    case NumberKind::unsigned_integer: return kDLUInt;
    case NumberKind::signed_integer: return kDLInt;
    case NumberKind::ieee: return kDLFloat;
    case NumberKind::brain_float: return kDLBfloat;
    default: return 6;
  }
}

inline DType dtype_from(const DLDataType& type) {
  for (size_t i = 0; i < kDTypes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (type.code == dlpack_code(dtype) && type.bits == 8 * size_of(dtype) && type.lanes == 1)
      return dtype;
  }
  throw Error("from_dlpack: the elements have code " + std::to_string(type.code) + ", " +
              std::to_string(type.bits) + " bits and " + std::to_string(type.lanes) +
              " lanes; Reel has no such dtype");
}

}  // namespace detail

/// It keeps the memory alive until its `deleter` is called. Writes through it do not raise the
/// tensor's version. Throws for a read-only tensor, which this form of DLPack cannot mark. It does
/// not wait for a GPU: the other side must use the same stream, or `synchronize` first.
inline DLManagedTensor* to_dlpack(const Tensor& tensor) {
  if (tensor.is_read_only()) detail::fail_read_only("to_dlpack");
  struct Export {
    Tensor tensor;
    std::vector<int64_t> shape, strides;
    DLManagedTensor managed;
  };
  const DType dtype = tensor.dtype();
  const DLDataType type{detail::dlpack_code(dtype), static_cast<uint8_t>(8 * size_of(dtype)), 1};
  void* data = tensor.expose();
  auto* own =
      new Export{tensor,
                 {tensor.shape().begin(), tensor.shape().end()},
                 {tensor.strides().begin(), tensor.strides().end()},
                 {{data,
                   {tensor.device().is_cpu() ? kDLCPU : kDLCUDA, tensor.device().index()},
                   tensor.rank(),
                   type,
                   nullptr,
                   nullptr,
                   0},
                  nullptr,
                  [](DLManagedTensor* self) { delete static_cast<Export*>(self->manager_ctx); }}};
  own->managed.dl_tensor.shape = own->shape.data();
  own->managed.dl_tensor.strides = own->strides.data();
  own->managed.manager_ctx = own;
  return &own->managed;
}

/// Takes it over: its `deleter` is called when the last view dies. If this throws, as for negative
/// strides or memory that is neither the CPU's nor CUDA's, it is still the caller's.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  if (managed == nullptr) throw Error("from_dlpack: the pointer is null");
  const DLTensor& given = managed->dl_tensor;
  const bool is_cuda = given.device.device_type == kDLCUDA;
  if (given.device.device_type != kDLCPU && !is_cuda) {
    throw Error("from_dlpack: the device type is " + std::to_string(given.device.device_type) +
                "; it must be the CPU, 1, or CUDA, 2");
  }
  if (given.ndim < 0 || (given.ndim > 0 && given.shape == nullptr)) {
    throw Error("from_dlpack: it has " + std::to_string(given.ndim) +
                " axes and no sizes for them");
  }
  const Shape shape(std::span<const int64_t>(given.shape, given.ndim));
  std::vector<int64_t> strides(given.ndim);
  for (int axis = 0; axis < given.ndim; ++axis) {
    strides[axis] =
        given.strides != nullptr ? given.strides[axis] : shape.part(axis + 1, given.ndim).numel();
  }
  void* first =
      given.data == nullptr ? nullptr : static_cast<std::byte*>(given.data) + given.byte_offset;
  return Tensor::borrow(first, shape, strides, detail::dtype_from(given.dtype),
                        {.device = is_cuda ? Device::cuda(given.device.device_id) : Device::cpu(),
                         .release = [managed] {
                           if (managed->deleter != nullptr) managed->deleter(managed);
                         }});
}

}  // namespace reel
