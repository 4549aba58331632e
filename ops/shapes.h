#pragma once

#include <optional>
#include <vector>

#include <reel/autograd/variable.h>
#include <reel/ops/axes.h>
#include <reel/ops/size2d.h>

// Ops that repeat and move the elements of dense variables of any dtype. Their results are in new
// memory unless they say otherwise.
namespace reel {

/// Copies of the whole, `times[i]` along axis i. There is a count for each axis, and any more in
/// front of those add axes.
Variable repeat(const Variable& x, const std::vector<int64_t>& times);
/// Likewise, but with fewer counts than axes it repeats the last ones.
Variable tile(const Variable& x, const std::vector<int64_t>& times);

/// Each position along an axis, that many times in a row. Without an axis, x is flattened first.
Variable repeat_interleave(const Variable& x, int64_t times, std::optional<int> axis = {});
/// Likewise with a vector of integers: a count for each position, or one for all. It waits for
/// counts that are on a GPU.
Variable repeat_interleave(const Variable& x, const Tensor& times, std::optional<int> axis = {});
/// As above, for integers that an op gave.
Variable repeat_interleave(const Variable& x, const std::same_as<Variable> auto& times,
                           std::optional<int> axis = {}) {
  return repeat_interleave(x, times.value(), axis);
}

/// Moves position i to i + shift, and what passes one end comes in at the other. Without an axis,
/// the positions are those in row-major order.
Variable roll(const Variable& x, int64_t shift);
Variable roll(const Variable& x, int64_t shift, int axis);
/// Likewise with a shift for each of the axes.
Variable roll(const Variable& x, const std::vector<int64_t>& shifts, const Axes& axes);

/// Which axis of `meshgrid`'s results each vector lies along.
enum class GridIndexing {
  ij,  ///< Vector i is along axis i.
  xy,  ///< The first two swap, so that x goes along the rows of an image.
};

/// For each of the vectors or single numbers, a broadcast view with an axis for every one of them.
/// They have one dtype and device.
std::vector<Variable> meshgrid(const std::vector<Variable>& vectors,
                               GridIndexing indexing = GridIndexing::ij);

/// The windows of `size` positions that start every `step` along an axis. That axis then counts the
/// windows, and a new last one goes through each. It is a view unless the windows overlap.
Variable unfold(const Variable& x, int axis, int64_t size, int64_t step);

/// As for `conv2d`.
struct UnfoldOptions {
  Size2d stride = 1;    ///< From one patch to the next.
  Size2d padding = 0;   ///< Zeros on both sides.
  Size2d dilation = 1;  ///< From one element of a patch to the next.
};

/// The patches that `conv2d` would see in x [N, C, H, W], as the columns of [N, C * kernel height *
/// kernel width, patches]. The batch axis may be left out.
Variable unfold(const Variable& x, const Size2d& kernel, const UnfoldOptions& options = {});

/// From [..., C factor^2, H, W] to [..., C, H factor, W factor], and back. Channels last stay so.
Variable pixel_shuffle(const Variable& x, int64_t factor);
Variable pixel_unshuffle(const Variable& x, int64_t factor);

/// A view of the elements at i along `axis0` and i + offset along `axis1`. Those two axes are
/// dropped, and the diagonal is the last.
Variable diagonal(const Variable& x, int64_t offset = 0, int axis0 = 0, int axis1 = 1);
/// Zeros, square along those axes of the result, whose `diagonal` is x.
Variable diag_embed(const Variable& x, int64_t offset = 0, int axis0 = -2, int axis1 = -1);
/// `diag_embed` of a vector, or a copy of the `diagonal` of a matrix.
Variable diag(const Variable& x, int64_t offset = 0);

/// A matrix with ones on its main diagonal, and zeros elsewhere.
Tensor eye(int64_t size, DType dtype = DType::f32, Device device = current_device());
Tensor eye(int64_t rows, int64_t columns, DType dtype = DType::f32,
           Device device = current_device());

/// Contiguous, with x's shape and device, and by default its dtype. The value must fit, as in
/// `where`.
Tensor full_like(const Variable& x, Scalar value, std::optional<DType> dtype = {});

/// result[i][j] = a[i] * b[j], for vectors of floats or integers.
Variable outer(const Variable& a, const Variable& b);

/// x[i + 1] - x[i] along an axis, taken `n` times; for booleans, whether the two differ. Unless n
/// is 0, `prepend` and `append` are first joined to x if they are defined.
Variable diff(const Variable& x, int64_t n = 1, int axis = -1, const Variable& prepend = {},
              const Variable& append = {});

}  // namespace reel
