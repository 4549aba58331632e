#include <reel/tensor/internal/layout.h>

#include <reel/backend/cpu/matrix.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/fail.h>

namespace reel::detail {
namespace {

// Calls `body(offset, done, runs, length)` for the runs in [position, position + count): a piece of
// one, or whole ones that are neighbours along the axis before theirs.
template <class Body>
void for_each_run(const Layout& layout, int64_t position, int64_t count, const Body& body) {
  const int last = layout.rank - 1;
  std::array<int64_t, kMaxRank> index{};
  int64_t offset = 0;
  for (int axis = last; position > 0; --axis) {
    const int64_t outer = axis == 0 ? 0 : position / layout.sizes[axis];
    index[axis] = position - outer * layout.sizes[axis];
    offset += index[axis] * layout.strides[axis];
    position = outer;
  }
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, layout.run_length() - index[last]);
    int64_t runs = 1;
    if (last > 0 && length == layout.run_length())
      runs = std::min((count - done) / length, layout.sizes[last - 1] - index[last - 1]);
    body(offset, done, runs, length);
    done += runs * length;
    if (runs > 1) {
      index[last - 1] += runs - 1;
      offset += (runs - 1) * layout.strides[last - 1];
    }
    index[last] += length;
    offset += length * layout.run_stride();
    for (int axis = last; axis > 0 && index[axis] == layout.sizes[axis]; --axis) {
      index[axis] = 0;
      ++index[axis - 1];
      offset += layout.strides[axis - 1] - layout.sizes[axis] * layout.strides[axis];
    }
  }
}

template <class T>
void copy_run(const T* from, int64_t from_stride, T* to, int64_t to_stride, int64_t count) {
  if (from_stride == 1 && to_stride == 1) {
    std::copy_n(from, count, to);
  } else if (from_stride == 0 && to_stride == 1) {
    std::fill_n(to, count, *from);
  } else if (from_stride == 2 && to_stride == 1) {  // With a constant, the compiler uses shuffles.
    for (int64_t i = 0; i < count; ++i) to[i] = from[2 * i];
  } else if (from_stride == -1 && to_stride == 1) {
    simd::autovectorize([=] { std::reverse_copy(from - (count - 1), from + 1, to); });
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) to[i * to_stride] = from[i * from_stride];
  }
}

int64_t between_runs(const Layout& layout) {
  return layout.rank > 1 ? layout.strides[layout.rank - 2] : 0;
}

// As `visit_bits`, except that floats stay floats, which have vectors.
template <class Body>
void visit_movable(DType dtype, const Body& body) {
  const size_t bytes = size_of(dtype);
  if (bytes == 1) return body.template operator()<uint8_t>();
  if (bytes == 2) return body.template operator()<uint16_t>();
  if (is_floating(dtype)) return visit_real(dtype, body);
  bytes == 4 ? body.template operator()<int32_t>() : body.template operator()<int64_t>();
}

// In strips, so that each cache line of the view is used whole while it is at hand.
template <class T>
void gather_transposed(const Matrix<T>& from, int64_t runs, int64_t length, T* to) {
  constexpr int64_t kStrip = 16;
  for (int64_t first = 0; first < length; first += kStrip) {
    for (int64_t i = 0; i < runs; ++i) {
      copy_run(from.at(i, first), from.column_stride, to + i * length + first, 1,
               std::min(kStrip, length - first));
    }
  }
}

// Those of broadcasts and slices may be short.
template <class T>
void copy_runs(const Matrix<T>& from, T* to, int64_t between, int64_t stride, int64_t runs,
               int64_t length) {
  if constexpr (std::is_floating_point_v<T>) {
    if (stride == 1 && (from.column_stride == 0 || (from.column_stride == 1 && length < 256))) {
      return simd::vectorize<T>([=]<class V>() {
        for (int64_t i = 0; from.column_stride == 0 && i < runs; ++i) {
          const V number = *from.at(i, 0);
          simd::cover_with_vectors<V>(length, [&](auto at) { at.store(to + i * between, number); });
        }
        for (int64_t i = 0; from.column_stride == 1 && i < runs; ++i) {
          simd::cover_with_vectors<V>(
              length, [&](auto at) { at.store(to + i * between, at.load(from.at(i, 0))); });
        }
      });
    }
  }
  for (int64_t i = 0; i < runs; ++i)
    copy_run(from.at(i, 0), from.column_stride, to + i * between, stride, length);
}

template <class T>
void gather_runs(const Matrix<T>& from, int64_t runs, int64_t length, T* to) {
  if (from.row_stride == 1 && from.column_stride > 1) {
    for (int64_t i = 0; i < runs; i += kRunsTogether) {
      const int64_t some = std::min(kRunsTogether, runs - i);
      if constexpr (std::is_floating_point_v<T>) {
        pack_transposed(from.from(i, 0).transposed(), length, some, to + i * length, length);
      } else {
        gather_transposed(from.from(i, 0), some, length, to + i * length);
      }
    }
    return;
  }
  copy_runs(from, to, length, 1, runs, length);
}

template <class Sum, class T>
Sum sum_of_run(const T* terms, int64_t length) {
  constexpr int kChains = 32;
  Sum total = 0;
  int64_t i = 0;
  if (length >= kChains) {
    std::array<Sum, kChains> chains{};
    for (; i + kChains <= length; i += kChains) {
      for (int chain = 0; chain < kChains; ++chain) chains[chain] += terms[i + chain];
    }
    simd::unroll<5>([&](auto round) {
      constexpr int kHalf = kChains / 2 >> round;
      for (int chain = 0; chain < kHalf; ++chain) chains[chain] += chains[kHalf + chain];
    });
    total = chains[0];
  }
  for (; i < length; ++i) total += terms[i];
  return total;
}

template <class Sum, class T>
void add_runs(Sum* view, const Layout& layout, int64_t position, int64_t count, const T* terms) {
  const int64_t between = between_runs(layout);
  const bool is_one_place = layout.run_stride() == 0;
  for_each_run(layout, position, count,
               [&](int64_t offset, int64_t done, int64_t runs, int64_t length) {
                 simd::autovectorize([=] {
                   for (int64_t run = 0; run < runs; ++run) {
                     Sum* sums = view + offset + run * between;
                     const T* own = terms + done + run * length;
                     if (is_one_place) {
                       *sums += sum_of_run<Sum>(own, length);
                     } else {
                       for (int64_t i = 0; i < length; ++i) sums[i] += own[i];
                     }
                   }
                 });
               });
}

}  // namespace

Layout::Layout(const Shape& shape, std::span<const int64_t> steps) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const int64_t size = shape[axis];
    if (size == 1) continue;
    if (rank > 0 && strides[rank - 1] == size * steps[axis]) {
      sizes[rank - 1] *= size;
    } else {
      sizes[rank++] = size;
    }
    strides[rank - 1] = steps[axis];
  }
  if (rank == 0) {
    rank = 1;
    sizes[0] = strides[0] = 1;
  }
}

void gather(DType dtype, const void* view, const Layout& layout, int64_t position, int64_t count,
            void* packed) {
  visit_movable(dtype, [&]<class T>() {
    for_each_run(
        layout, position, count, [&](int64_t offset, int64_t done, int64_t runs, int64_t length) {
          gather_runs<T>(
              {static_cast<const T*>(view) + offset, between_runs(layout), layout.run_stride()},
              runs, length, static_cast<T*>(packed) + done);
        });
  });
}

void scatter(DType dtype, void* view, const Layout& layout, int64_t position, int64_t count,
             const void* packed) {
  visit_movable(dtype, [&]<class T>() {
    for_each_run(layout, position, count,
                 [&](int64_t offset, int64_t done, int64_t runs, int64_t length) {
                   copy_runs<T>({static_cast<const T*>(packed) + done, length, 1},
                                static_cast<T*>(view) + offset, between_runs(layout),
                                layout.run_stride(), runs, length);
                 });
  });
}

void scatter_add(DType dtype, void* view, const Layout& layout, int64_t position, int64_t count,
                 DType terms_dtype, const void* terms) {
  if (dtype == DType::f32) {
    return add_runs(static_cast<float*>(view), layout, position, count,
                    static_cast<const float*>(terms));
  }
  visit_real(terms_dtype, [&]<class T>() {
    add_runs(static_cast<double*>(view), layout, position, count, static_cast<const T*>(terms));
  });
}

Strides broadcast_strides(const Tensor& tensor, const Shape& shape, const char* op) {
  Strides strides{};
  const int added = shape.rank() - tensor.rank();
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    const int64_t size = tensor.shape()[axis];
    if (added < 0 || (size != 1 && size != shape[added + axis])) {
      fail("{}: cannot broadcast {} to {}; only new leading axes and axes of size 1 stretch", op,
           tensor.shape(), shape);
    }
    if (size != 1) strides[added + axis] = tensor.strides()[axis];
  }
  return strides;
}

std::optional<int> broadcast_axis(const Tensor& tensor) {
  if (tensor.is_contiguous()) return std::nullopt;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    if (tensor.strides()[axis] == 0 && tensor.shape()[axis] > 1) return axis;
  }
  return std::nullopt;
}

void require_writable(const Tensor& tensor, const char* op) {
  if (tensor.is_read_only()) fail_read_only(op);
  if (const std::optional<int> axis = broadcast_axis(tensor)) {
    fail(
        "{}: cannot write to a {} view whose axis {} is broadcast; go on with a clone in its place",
        op, tensor.shape(), *axis);
  }
}

}  // namespace reel::detail
