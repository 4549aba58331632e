#pragma once

#include <reel/autograd/variable.h>
#include <reel/tensor/random.h>

// Random ops. They draw from the given generator, or else from the stream that `seed` restarts.
namespace reel {

/// Zeroes each element with chance p, and divides the others by 1 - p. It keeps one byte an element
/// for backward. Where it is not `training`, or p is 0, it returns x.
Variable dropout(const Variable& x, double p = 0.5, bool training = true,
                 Generator* generator = nullptr);

/// Likewise for each whole channel of each sample of x [N, C, ...], which has three axes or more.
Variable dropout2d(const Variable& x, double p = 0.5, bool training = true,
                   Generator* generator = nullptr);

/// 1 with each element's chance, and else 0, in the same float dtype.
Tensor bernoulli(const Variable& chances, Generator* generator = nullptr);

/// i64 [count] or [rows, count]: positions drawn in proportion to weights [n] or [rows, n], which
/// are finite and not negative. Without replacement, each row needs `count` weights above 0.
Tensor multinomial(const Variable& weights, int64_t count, bool replacement = false,
                   Generator* generator = nullptr);

/// i64, uniform on [low, high), which holds at most 2^32 numbers.
Tensor randint(int64_t low, int64_t high, const Shape& shape, Generator* generator = nullptr);

}  // namespace reel
