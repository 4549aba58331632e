#include <reel/autograd/internal/outer_products.h>

#include <algorithm>
#include <cstring>

#include <reel/backend/cpu/gemm.h>
#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/base/internal/integers.h>

namespace reel::detail {
namespace {

constexpr int kRowsAtOnce = 8;

// sum [m, n] += each of the terms, which are a row of n and then a column of m.
template <class T>
void add_outer_products(const Matrix<T>& terms, int64_t count, int64_t m, int64_t n, T* sum) {
  parallel_for(ceil_div(m, kRowsAtOnce), ceil_div(kGemmGrain, kRowsAtOnce * n * (count + 3)),
               [&](int64_t begin, int64_t end) {
                 simd::vectorize<T>([=]<class V>() {
                   for (int64_t first = begin * kRowsAtOnce; first < end * kRowsAtOnce;
                        first += kRowsAtOnce) {
                     const int64_t rows = std::min<int64_t>(kRowsAtOnce, m - first);
                     simd::for_each_vector<V>(n, [&](auto at) {
                       std::array<V, kRowsAtOnce> totals;
                       simd::unroll<kRowsAtOnce>([&](auto i) {
                         if (i < rows) totals[i] = at.load(sum + (first + i) * n);
                       });
                       for (int64_t k = 0; k < count; ++k) {
                         const T* term = terms.data + k * terms.row_stride;
                         const V row = at.load(term);
                         simd::unroll<kRowsAtOnce>([&](auto i) {
                           totals[i] = totals[i] + mul_add(V(term[n + first + i]), row, V());
                         });
                       }
                       simd::unroll<kRowsAtOnce>([&](auto i) {
                         if (i < rows) at.store(sum + (first + i) * n, totals[i]);
                       });
                     });
                   }
                 });
               });
}

}  // namespace

void OuterProducts::push(const Tensor& column, const Tensor& row) {
  const size_t element = size_of(row.dtype());
  const int64_t length = row.numel() + column.numel();
  // The last few rows read past the column's end.
  if (!terms_.defined())
    terms_ = Tensor::zeros({kMost, spread_stride(length + kRowsAtOnce)}, row.dtype(), row.device());
  auto* term =
      static_cast<std::byte*>(terms_.output_bytes()) + count_++ * terms_.strides()[0] * element;
  std::memcpy(term, row.raw_data(), row.numel() * element);
  std::memcpy(term + row.numel() * element, column.raw_data(), column.numel() * element);
}

void OuterProducts::add_to(const Tensor& sum) {
  if (count_ == 0) return;
  visit_real(sum.dtype(), [&]<class T>() {
    add_outer_products<T>({terms_.data<T>(), terms_.strides()[0], 1}, std::exchange(count_, 0),
                          sum.shape()[0], sum.shape()[1], sum.output_data<T>());
  });
}

}  // namespace reel::detail
