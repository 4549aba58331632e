// A tensor's life: allocation, views and destruction.

#include <reel/tensor/tensor.h>

#include <algorithm>
#include <new>
#include <optional>

#include <reel/backend/memory.h>
#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/layout.h>

namespace reel {

using detail::fail;
using detail::Storage;
using detail::Strides;
using detail::TensorImpl;

namespace {

constexpr size_t kHeaderBytes = detail::cache_lines(sizeof(TensorImpl)) * detail::kAlignment;

constinit std::atomic<uint64_t> current_epoch = 0;

void set_row_major_strides(const Shape& shape, Strides& strides) {
  int64_t step = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = step;
    step *= std::max<int64_t>(shape.begin()[axis], 1);
  }
}

detail::Ref<TensorImpl> new_header(const Shape& shape, DType dtype, int64_t numel,
                                   size_t extra_bytes = 0) {
  void* block = detail::allocate_block(kHeaderBytes + extra_bytes);
  return detail::Ref<TensorImpl>::adopt(new (block) TensorImpl(shape, dtype, numel));
}

// With everything set but the strides.
[[gnu::always_inline]] inline detail::Ref<TensorImpl> new_owner(const Shape& shape, DType dtype,
                                                                Device device, int64_t numel) {
  const size_t bytes = static_cast<size_t>(numel) * size_of(dtype);
  const auto make = [&](Storage::Kind kind, size_t extra_bytes) {
    detail::Ref<TensorImpl> impl = new_header(shape, dtype, numel, extra_bytes);
    impl->data = kind == Storage::Kind::buffer
                     ? static_cast<std::byte*>(detail::allocate_buffer(device, bytes))
                     : reinterpret_cast<std::byte*>(impl.get()) + kHeaderBytes;
    impl->own_storage.kind = kind;
    impl->own_storage.epoch = current_epoch.load(std::memory_order_relaxed);
    impl->own_storage.device = device;
    return impl;
  };
  const bool is_small = device.is_cpu() && kHeaderBytes + bytes <= detail::kMaxPooledBytes;
  return is_small ? make(Storage::Kind::after_header, bytes) : make(Storage::Kind::buffer, 0);
}

Shape infer_size(const Shape& requested, const Tensor& tensor) {
  Shape shape = requested;
  const auto* unknown = std::find(requested.begin(), requested.end(), -1);
  const auto negatives = std::count_if(shape.begin(), shape.end(), [](int64_t n) { return n < 0; });
  if (negatives > (unknown == requested.end() ? 0 : 1)) {
    fail("reshape: cannot make {} into {}; sizes must not be negative, except for one -1",
         tensor.shape(), requested);
  }
  if (unknown != requested.end()) {
    int64_t& size = shape[static_cast<int>(unknown - requested.begin())];
    size = 1;
    if (shape.numel() == 0) {
      fail("reshape: cannot make {} into {}; beside a 0, the -1 could be any size", tensor.shape(),
           requested);
    }
    size = tensor.numel() / shape.numel();
  }
  if (shape.numel() != tensor.numel()) {
    fail("reshape: cannot make {} into {}; the number of elements must stay {}", tensor.shape(),
         requested, tensor.numel());
  }
  return shape;
}

// A view exists if the new axes only ever split an evenly spaced run of the old ones.
std::optional<Strides> strides_of_reshaped(const Tensor& tensor, const Shape& shape) {
  Strides strides{};
  if (tensor.is_contiguous()) {
    set_row_major_strides(shape, strides);
    return strides;
  }
  const detail::Layout old(tensor.shape(), tensor.strides());
  int run = old.rank - 1;
  int64_t covered = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = old.strides[run] * covered;
    covered *= shape[axis];
    if (covered > old.sizes[run]) return std::nullopt;
    if (covered == old.sizes[run] && run > 0) {
      --run;
      covered = 1;
    }
  }
  return strides;
}

}  // namespace

void TensorImpl::destroy(TensorImpl* impl) noexcept {
  if (impl->owner != impl && impl->owner->release()) destroy(impl->owner);
  const Storage& storage = impl->own_storage;
  const size_t bytes = static_cast<size_t>(impl->numel) * size_of(impl->dtype);
  if (storage.kind == Storage::Kind::buffer) free_buffer(storage.device, impl->data, bytes);
  const size_t extra_bytes = storage.kind == Storage::Kind::after_header ? bytes : 0;
  impl->~TensorImpl();
  free_block(impl, kHeaderBytes + extra_bytes);
}

uint64_t detail::start_epoch() { return ++current_epoch; }

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  if (dtype > DType::f64) fail("Tensor: {} is not one of the dtypes", static_cast<int>(dtype));
  Tensor tensor(new_owner(shape, dtype, device, shape.numel()));
  set_row_major_strides(shape, tensor.impl_->strides);
  return tensor;
}

Tensor Tensor::empty_like(const Tensor& other) {
  const TensorImpl& model = other.impl();
  if (!model.is_contiguous || model.numel == 0)
    return empty(model.shape, model.dtype, other.device());
  Tensor tensor(new_owner(model.shape, model.dtype, other.device(), model.numel));
  tensor.impl_->strides = model.strides;
  return tensor;
}

Tensor Tensor::empty_for_values(size_t count, const Shape& shape, DType dtype) {
  if (static_cast<int64_t>(count) != shape.numel()) {
    fail("Tensor::from: got {} values, but shape {} holds {}", count, shape, shape.numel());
  }
  return empty(shape, dtype);
}

Tensor Tensor::borrow_bytes(void* memory, const Shape& shape, DType dtype, bool is_read_only) {
  if (shape.numel() == 0) return empty(shape, dtype);
  if (memory == nullptr) fail("Tensor::borrow: the pointer for shape {} is null", shape);
  Tensor tensor(new_header(shape, dtype, shape.numel()));
  set_row_major_strides(shape, tensor.impl_->strides);
  tensor.impl_->data = static_cast<std::byte*>(memory);
  tensor.impl_->own_storage.is_read_only = is_read_only;
  return tensor;
}

Tensor Tensor::view(const Shape& shape, const Strides& strides, int64_t offset) const {
  Tensor result(new_header(shape, dtype(), shape.numel()));
  TensorImpl& view = *result.impl_;
  view.owner = impl_->owner;
  view.owner->retain();
  view.strides = strides;
  view.data = impl_->data;
  if (view.numel > 0) {
    view.data += static_cast<size_t>(offset) * size_of(view.dtype);
    view.is_contiguous = detail::Layout(shape, result.strides()).is_contiguous();
  }
  return result;
}

Tensor Tensor::reshape(const Shape& shape) const {
  if (shape == this->shape()) return *this;
  const Shape resolved = infer_size(shape, *this);
  const std::optional<Strides> strides = strides_of_reshaped(*this, resolved);
  return strides ? view(resolved, *strides) : clone().reshape(resolved);
}

Tensor Tensor::transpose(int axis0, int axis1) const {
  Shape swapped = shape();
  const int first = swapped.index_of(axis0, "transpose");
  const int second = swapped.index_of(axis1, "transpose");
  Strides strides = impl_->strides;
  std::swap(swapped[first], swapped[second]);
  std::swap(strides[first], strides[second]);
  return view(swapped, strides);
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end) const {
  Shape sliced = shape();
  const int index = sliced.index_of(axis, "slice");
  const auto position = [size = sliced[index]](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + size : bound, 0, size);
  };
  sliced[index] = std::max<int64_t>(position(end) - position(begin), 0);
  return view(sliced, impl_->strides, position(begin) * impl_->strides[index]);
}

Tensor Tensor::expand(const Shape& shape) const {
  if (shape == this->shape()) return *this;
  Shape resolved = shape;
  for (int axis = -std::min(rank(), shape.rank()); axis < 0; ++axis) {
    if (shape[axis] == -1) resolved[axis] = this->shape()[axis];
  }
  return view(resolved, detail::broadcast_strides(*this, resolved, "expand"));
}

void Tensor::fail_undefined() { fail("Tensor: it is undefined; give it a value before using it"); }

void detail::fail_read_only(const char* op) {
  fail(
      "{}: cannot write to memory that was borrowed as const, or that holds the ids of selected "
      "rows; clone it first",
      op);
}

void Tensor::fail_dtype(DType wanted) const {
  fail("Tensor::data: the elements are {}, not {}; convert them with to()", dtype(), wanted);
}

}  // namespace reel
