#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include <reel/base/error.h>
#include <reel/tensor/scalar.h>
#include <reel/tensor/tensor_impl.h>

namespace reel {

class Tensor;

namespace detail {
struct TensorAccess;
class SubscriptList;
/// Throws for a tensor that `op` may not write to.
[[noreturn]] void fail_read_only(const char* op);
/// Throws for two that should be on one device.
[[noreturn]] void fail_devices(const char* op, const Tensor& a, const Tensor& b);
}  // namespace detail

/// What `arange` takes and `item` gives: a built-in integer or floating-point type.
template <class T>
concept Arithmetic = std::is_arithmetic_v<T>;

/// The order of a tensor's axes in memory. It changes no shape and no index. It shows only through
/// `strides` and `data`, and in whether `reshape` has to copy. Most convolutional nets are faster
/// with channels last.
enum class MemoryFormat {
  row_major,      ///< The last axis is innermost.
  channels_last,  ///< Of [N, C, ...] with three to five axes: C is innermost.
};

/// For `Tensor::borrow`.
struct BorrowOptions {
  bool read_only = false;  ///< Makes writes through the tensor throw.
  Device device = {};      ///< Whose memory it is.
  /// Called once the memory is no longer used, unless `borrow` throws; on a GPU, after waiting for
  /// the current stream. It must not throw.
  std::function<void()> release = {};
};

/// A strided n-dimensional view of shared memory, with no gradient. It is a handle: copies and
/// views see the same elements, and `const` protects the handle and not the elements.
///
/// Conversions between dtypes round to nearest between floats, truncate towards zero from floats to
/// integers (saturating, with NaN as 0), and wrap between integers.
class Tensor {
 public:
  /// Undefined: every use but `defined` and printing throws.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;
  /// It re-binds the handle and writes no element, so a temporary such as a slice refuses it.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  void operator=(const Tensor&) && = delete;  // To write its elements, use copy_from.

  /// The elements are uninitialized.
  static Tensor empty(const Shape& shape, DType dtype = DType::f32,
                      Device device = current_device());
  /// Contiguous and uninitialized, with the shape, dtype and device of `other`.
  static Tensor empty_like(const Tensor& other);
  /// New and contiguous. `value` is as for `fill`.
  static Tensor zeros(const Shape& shape, DType dtype = DType::f32,
                      Device device = current_device());
  static Tensor ones(const Shape& shape, DType dtype = DType::f32,
                     Device device = current_device());
  static Tensor full(const Shape& shape, Scalar value, DType dtype = DType::f32,
                     Device device = current_device());
  /// Uniform on [0, 1), from the stream that `seed` restarts.
  static Tensor rand(const Shape& shape, DType dtype = DType::f32,
                     Device device = current_device());
  /// Standard normal, from the same stream.
  static Tensor randn(const Shape& shape, DType dtype = DType::f32,
                      Device device = current_device());
  /// As those, with the shape, dtype and device of `other`.
  static Tensor zeros_like(const Tensor& other);
  static Tensor ones_like(const Tensor& other);
  static Tensor rand_like(const Tensor& other);
  static Tensor randn_like(const Tensor& other);

  /// Copies row-major values, of which there are as many as the shape holds. The dtype is T's.
  template <Element T>
  static Tensor from(const std::vector<T>& values, const Shape& shape,
                     Device device = current_device());

  /// Uses row-major `memory` in place. It must outlive the tensor and its views, and writes that do
  /// not go through the tensor leave its version unchanged.
  template <Element T>
  static Tensor borrow(T* memory, const Shape& shape) {
    return borrow_bytes(memory, shape, dtype_of<T>(), {});
  }
  /// Likewise, but writing to it throws.
  template <Element T>
  static Tensor borrow(const T* memory, const Shape& shape) {
    return borrow_bytes(const_cast<T*>(memory), shape, dtype_of<T>(), {.read_only = true});
  }

  /// Likewise with any strides that are not negative, counted in elements.
  static Tensor borrow(void* memory, const Shape& shape, std::span<const int64_t> strides,
                       DType dtype, BorrowOptions options = {});

  /// False if it was made by default or moved from.
  bool defined() const { return static_cast<bool>(impl_); }
  /// These five never change, and never wait for a GPU.
  const Shape& shape() const { return impl().shape; }
  int rank() const { return impl().shape.rank(); }
  int64_t numel() const { return impl().numel; }
  DType dtype() const { return impl().dtype; }
  Device device() const { return impl().storage().device; }
  /// In elements. An axis that `expand` stretched has stride 0.
  std::span<const int64_t> strides() const {
    return {impl().strides.data(), static_cast<size_t>(rank())};
  }
  /// Whether the elements lie in row-major order with no gaps.
  bool is_contiguous() const { return impl().is_contiguous; }
  /// Likewise in that order. Where axes have one element, a tensor may be in both.
  bool is_contiguous(MemoryFormat format) const;
  /// Shared with every view, and raised by each write.
  uint64_t version() const { return impl().storage().version.load(std::memory_order_relaxed); }

  /// Whether another handle or view can see its memory.
  bool is_shared() const { return !impl().has_one_owner() || !impl_->owner->has_one_owner(); }
  /// Whether it is contiguous, and not shared, borrowed or read-only, so that it can be overwritten
  /// unnoticed.
  bool is_exclusive() const {
    return !is_shared() && impl_->is_contiguous && !is_borrowed() && !is_read_only();
  }
  /// Whether its memory came from `borrow`, in a view too.
  bool is_borrowed() const { return impl().storage().kind == detail::Storage::Kind::borrowed; }
  /// Whether writes throw: for memory that was borrowed so, the ids of selected rows and a state
  /// dict.
  bool is_read_only() const { return impl().storage().is_read_only; }
  /// Whether the two are views of one storage, and so share a version. They need not overlap.
  bool shares_storage_with(const Tensor& other) const { return impl().owner == other.impl().owner; }

  /// One size may be -1, to be inferred. A view where the strides allow one, and else a copy.
  Tensor reshape(const Shape& shape) const;
  /// A view with two axes swapped.
  Tensor transpose(int axis0, int axis1) const;
  /// A view whose axis i is this tensor's `axes[i]`. Each axis is listed once.
  Tensor permute(std::span<const int> axes) const;
  Tensor permute(std::initializer_list<int> axes) const {
    return permute(std::span(axes.begin(), axes.size()));
  }
  /// A view of [begin, end) along an axis. As in Python, negative bounds count from the end and
  /// bounds past either end are clamped. The step is positive.
  Tensor slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const;
  /// A view broadcast to `shape`, in which -1 keeps the size of an existing axis.
  Tensor expand(const Shape& shape) const;

  /// NumPy's `x[...]` and `x[...] = values`, as for a Variable. They need ops/subscript.h.
  Tensor index(const detail::SubscriptList& subscripts) const;
  void index_put(const detail::SubscriptList& subscripts, const Tensor& values,
                 bool accumulate = false) const;
  void index_put(const detail::SubscriptList& subscripts, Scalar value,
                 bool accumulate = false) const;

  /// A contiguous copy.
  Tensor clone() const;
  /// These three return the tensor itself where it already is as asked, and else a contiguous copy.
  Tensor contiguous() const { return is_contiguous() ? *this : clone(); }
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;
  /// The same elements where they already lie in that order with no gaps, and else a copy that
  /// does.
  Tensor to(MemoryFormat format) const;

  /// Writes `source`, broadcast and converted, into this tensor. The two may overlap, or be on
  /// different devices.
  void copy_from(const Tensor& source) const;
  /// Writes the value, converted, to each element, and throws if it is outside the dtype's range.
  /// Like `copy_from`, it raises the version, and throws for a tensor that is read-only or that
  /// `expand` stretched.
  void fill(Scalar value) const;

  /// The value of a one-element tensor, of any rank and dtype. It waits for a GPU.
  double item() const;
  /// Likewise as a T. An integer type gets it exactly, as a double would not above 2^53, or throws.
  template <Arithmetic T>
  T item() const {
    if constexpr (std::is_integral_v<T>) {
      return static_cast<T>(
          integer_item(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
    } else {
      return static_cast<T>(item());
    }
  }

  /// The elements in row-major order, converted to T. It waits for a GPU.
  template <class T>
  std::vector<T> to_vector() const;

  /// The first element; the others follow by `strides`. Throws unless T is the dtype's type and
  /// the tensor is on the CPU.
  template <Element T>
  const T* data() const {
    require_readable_as(dtype_of<T>());
    return static_cast<const T*>(raw_data());
  }
  /// Likewise, for writing. It raises the version, and from then on Reel keeps no converted copy of
  /// this memory, since the pointer may be used at any time.
  template <Element T>
  T* mutable_data() const {
    require_readable_as(dtype_of<T>());
    return static_cast<T*>(mutable_raw_data());
  }
  /// As `data` and `mutable_data`, for any dtype and on any device.
  const void* raw_data() const { return impl().data; }
  void* mutable_raw_data() const {
    output_bytes();
    return expose();
  }
  /// Internal: likewise, but the version stays.
  void* expose() const {
    impl().storage().is_exposed.store(true, std::memory_order_relaxed);
    return impl_->data;
  }
  /// Internal: these two are for a write that is over before the caller returns.
  template <Element T>
  T* output_data() const {
    require_readable_as(dtype_of<T>());
    return static_cast<T*>(output_bytes());
  }
  void* output_bytes() const {
    if (is_read_only()) detail::fail_read_only("Tensor");
    mark_changed();
    return impl().data;
  }
  /// Raises the version, for a write through a pointer that was taken earlier.
  void mark_changed() const {
    impl().storage().version.store(version() + 1, std::memory_order_relaxed);
  }

 private:
  friend detail::TensorAccess;

  explicit Tensor(detail::Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}

  static Tensor borrow_bytes(void* memory, const Shape& shape, DType dtype, BorrowOptions options);
  static Tensor empty_for_values(size_t count, const Shape& shape, DType dtype);
  int64_t integer_item(Scalar least, Scalar greatest) const;
  Tensor view(const Shape& shape, const detail::Strides& strides, int64_t offset = 0) const;

  detail::TensorImpl& impl() const {
    if (!impl_) fail_undefined();
    return *impl_;
  }
  void require_readable_as(DType wanted) const {
    if (dtype() != wanted || !device().is_cpu()) fail_unreadable(wanted);
  }
  [[noreturn]] static void fail_undefined();

  [[noreturn]] void fail_unreadable(DType wanted) const;

  detail::Ref<detail::TensorImpl> impl_;
};

namespace detail {
// On the CPU.
Tensor integer_range(int64_t begin, int64_t end, int64_t step = 1);
Tensor real_range(double begin, double end, double step);
}  // namespace detail

/// begin, begin + step and so on, short of end: i64 if all three are integers, and else f32. It is
/// on the current device. Throws unless the step leads to the end.
template <Arithmetic Begin, Arithmetic End, Arithmetic Step = int>
Tensor arange(Begin begin, End end, Step step = 1) {
  if constexpr (std::is_integral_v<std::common_type_t<Begin, End, Step>>) {
    return detail::integer_range(begin, end, step).to(current_device());
  } else {
    return detail::real_range(begin, end, step).to(current_device());
  }
}
/// From 0, in steps of 1.
Tensor arange(Arithmetic auto end) { return arange(0, end); }

/// `count` evenly spaced numbers from `first` to `last`, which are finite and both included; a
/// single one is `first`. The dtype is a float type.
Tensor linspace(double first, double last, int64_t count, DType dtype = DType::f32,
                Device device = current_device());

/// The rows of `table` at `ids`, a vector of integers, as a new tensor. Here and in all ops, ids
/// and labels may be on the CPU while the rest is on a GPU.
Tensor take_rows(const Tensor& table, const Tensor& ids);

/// Aligned rows and columns, with the middle of long axes left out, then the shape and dtype.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

template <Element T>
Tensor Tensor::from(const std::vector<T>& values, const Shape& shape, Device device) {
  Tensor tensor = empty_for_values(values.size(), shape, dtype_of<T>());
  auto* next = reinterpret_cast<T*>(tensor.impl_->data);
  for (const T value : values) *next++ = value;
  return tensor.to(device);
}

template <class T>
std::vector<T> Tensor::to_vector() const {
  using Widest = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  using Stored = std::conditional_t<Element<T>, T, Widest>;
  const Tensor converted = to(Device::cpu()).to(dtype_of<Stored>()).contiguous();
  const auto* first = converted.data<Stored>();
  return std::vector<T>(first, first + numel());
}

}  // namespace reel
