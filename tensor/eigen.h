#pragma once

// Eigen's matrices and Reel's tensors over the same memory. It needs Eigen 3.4 on your include
// path, so <reel/reel.h> leaves it out.

#include <Eigen/Core>
#include <array>
#include <type_traits>

#include <reel/tensor/tensor.h>

namespace reel {

/// A row-major matrix of any size and strides over memory that is not its own. It is read-only if T
/// is const.
template <class T>
using EigenMap =
    Eigen::Map<std::conditional_t<std::is_const_v<T>,
                                  const Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic,
                                                      Eigen::Dynamic, Eigen::RowMajor>,
                                  Eigen::Matrix<std::remove_const_t<T>, Eigen::Dynamic,
                                                Eigen::Dynamic, Eigen::RowMajor>>,
               Eigen::Unaligned, Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// A matrix, or a vector as a column, with any strides. `as_eigen<const float>` is for reading, and
/// `as_eigen<float>` raises the version, once. The tensor must outlive the map. Throws unless T is
/// the dtype's type and the tensor is on the CPU.
template <class T>
  requires Element<std::remove_const_t<T>>
EigenMap<T> as_eigen(const Tensor& tensor) {
  if (tensor.rank() != 1 && tensor.rank() != 2) {
    throw Error("as_eigen: the shape is " + to_string(tensor.shape()) +
                "; it must have one or two axes");
  }
  T* data = nullptr;
  if constexpr (std::is_const_v<T>) {
    data = tensor.data<std::remove_const_t<T>>();
  } else {
    data = tensor.mutable_data<T>();
  }
  const bool is_matrix = tensor.rank() == 2;
  return {data,
          tensor.shape()[0],
          is_matrix ? tensor.shape()[1] : 1,
          {tensor.strides()[0], is_matrix ? tensor.strides()[1] : 1}};
}

/// Borrows a matrix, an array, a map or a block of one. What is a vector by its type has one axis.
/// A const one is read-only. Its memory must outlive the tensor.
template <class Dense>
  requires(static_cast<bool>(std::remove_cvref_t<Dense>::Flags& Eigen::DirectAccessBit))
Tensor from_eigen(Dense&& dense) {
  using Type = std::remove_cvref_t<Dense>;
  using Number = typename Type::Scalar;
  static_assert(
      std::is_lvalue_reference_v<Dense> || !std::is_base_of_v<Eigen::PlainObjectBase<Type>, Type>,
      "a temporary matrix would be gone before the tensor");
  auto* data = const_cast<Number*>(dense.data());
  BorrowOptions options{.read_only =
                            std::is_const_v<std::remove_pointer_t<decltype(dense.data())>>};
  if constexpr (Type::IsVectorAtCompileTime) {
    return Tensor::borrow(data, {dense.size()}, std::array<int64_t, 1>{dense.innerStride()},
                          dtype_of<Number>(), std::move(options));
  } else {
    return Tensor::borrow(data, {dense.rows(), dense.cols()},
                          std::array<int64_t, 2>{dense.rowStride(), dense.colStride()},
                          dtype_of<Number>(), std::move(options));
  }
}

}  // namespace reel
