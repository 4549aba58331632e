// Sliding windows as a view with two axes for one, and their transpose, which adds up the overlaps.

#include <algorithm>
#include <numeric>

#include <reel/autograd/internal/primitives.h>
#include <reel/autograd/op.h>
#include <reel/base/internal/fail.h>
#include <reel/ops/indexing.h>
#include <reel/ops/internal/sliding.h>
#include <reel/ops/shapes.h>
#include <reel/ops/views.h>
#include <reel/tensor/internal/access.h>
#include <reel/tensor/internal/shapes.h>
#include <reel/tensor/internal/sums.h>

namespace reel {
namespace detail {
namespace {

// An axis of the windows, which goes along one of the input's.
struct WindowAxis {
  int along;
  int64_t size, stride = 1;
};

// Cutting an axis of the windows into pieces of this length keeps apart what overlaps.
struct WindowCut {
  int axis;
  int64_t length;
};

struct Unfold {
  static constexpr const char* name = "unfold";
  static constexpr bool is_view = true;
  ScratchVector<WindowAxis> axes;
  bool copies = false;

  Tensor view_of(const Tensor& x) const {
    Shape shape;
    Strides steps{};
    for (const WindowAxis& axis : axes) {
      shape.push_back(axis.size);  // First, since it refuses one axis too many.
      steps[shape.rank() - 1] = x.strides()[axis.along] * (axis.size > 1 ? axis.stride : 1);
    }
    return TensorAccess::view(x, shape, steps);
  }

  // Of two axes along the same one, it cuts that which falls into fewer pieces.
  ScratchVector<WindowCut> cuts() const {
    ScratchVector<WindowCut> found;
    for (int i = 0; i < std::ssize(axes); ++i) {
      for (int j = 0; j < i; ++j) {
        if (axes[i].along != axes[j].along) continue;
        const int64_t common = std::gcd(axes[i].stride, axes[j].stride);
        const std::array pair{WindowCut{i, axes[j].stride / common},
                              WindowCut{j, axes[i].stride / common}};
        const auto more_pieces = [&](const WindowCut& cut) {
          return (axes[cut.axis].size - 1) / cut.length;
        };
        const WindowCut best = std::ranges::min(pair, {}, more_pieces);
        if (more_pieces(best) > 0) found.push_back(best);
      }
    }
    return found;
  }

  Tensor forward(const Tensor& x) const { return copies ? view_of(x).clone() : view_of(x); }
  void backward(BackwardContext& pass) const;
};

void add_in_pieces(const Tensor& totals, const Tensor& terms, std::span<const WindowCut> cuts) {
  if (cuts.empty()) return add_widened_into(totals, terms);
  const auto [axis, length] = cuts[0];
  for (int64_t first = 0; first < terms.shape()[axis]; first += length) {
    add_in_pieces(totals.slice(axis, first, first + length),
                  terms.slice(axis, first, first + length), cuts.subspan(1));
  }
}

struct AddWindows {
  static constexpr const char* name = "add_windows";
  Unfold windows;
  Shape shape;

  Tensor forward(const Tensor& terms) const {
    const ScratchVector<WindowCut> cuts = windows.cuts();
    const DType dtype = cuts.empty() ? terms.dtype() : widened(terms.dtype());
    const Tensor totals = Tensor::zeros(shape, dtype, terms.device());
    if (cuts.empty()) {
      windows.view_of(totals).copy_from(terms);
    } else if (terms.numel() > 0) {
      add_in_pieces(windows.view_of(totals), terms, cuts);
    }
    return totals.to(terms.dtype());
  }
  void backward(BackwardContext& pass) const { pass.send(0, run_op(windows, pass.grad())); }
};

void Unfold::backward(BackwardContext& pass) const {
  pass.send(0, run_op(AddWindows{*this, pass.input_shape(0)}, pass.grad()));
}

}  // namespace
}  // namespace detail

Variable unfold(const Variable& x, int axis, int64_t size, int64_t step) {
  detail::require_dense("unfold", x);
  const int index = detail::axis_of(x.shape(), axis, "unfold");
  const int64_t length = detail::Extents::around(x.shape(), index).length;
  if (size < 0 || size > length) {
    detail::fail("unfold: the size is {}; for axis {} of {} it must be from 0 to {}", size, axis,
                 x.shape(), length);
  }
  if (step < 1) detail::fail("unfold: the step is {}; it must be positive", step);
  if (x.rank() == 0) return slice(flatten(x), 0, 0, size);
  detail::Unfold op;
  for (int each = 0; each < x.rank(); ++each) op.axes.push_back({each, x.shape()[each]});
  op.axes[index] = {index, (length - size) / step + 1, step};
  op.axes.push_back({index, size});
  op.copies = !op.cuts().empty();  // A write through a view would reach some elements twice.
  return run_op(std::move(op), x);
}

Variable unfold(const Variable& x, const Size2d& kernel, const UnfoldOptions& options) {
  detail::require_dense("unfold", x);
  if (x.rank() != 3 && x.rank() != 4)
    detail::fail("unfold: the input is {}; it must be [N, C, H, W] or [C, H, W]", x.shape());
  auto [none, down, across] =
      detail::slides_of("unfold", 2, kernel, options.stride, options.padding, options.dilation);
  down.size = x.shape()[-2];
  across.size = x.shape()[-1];
  for (detail::Slide* slide : {&down, &across}) {
    if (slide->reach() > slide->padded_size()) {
      detail::fail(
          "unfold: a kernel of {} with dilation {} must fit the input {} with padding {}, and does "
          "not",
          kernel, options.dilation, x.shape(), options.padding);
    }
    slide->steps = (slide->padded_size() - slide->reach()) / slide->stride + 1;
  }
  const int rows = x.rank() - 2;
  detail::Unfold op{.copies = true};
  for (int each = 0; each < rows; ++each) op.axes.push_back({each, x.shape()[each]});
  op.axes.insert(op.axes.end(), {{rows, down.kernel, down.dilation},
                                 {rows + 1, across.kernel, across.dilation},
                                 {rows, down.steps, down.stride},
                                 {rows + 1, across.steps, across.stride}});
  const Variable padded =
      options.padding == 0 ? x
                           : pad(x, {across.padding, across.padding, down.padding, down.padding});
  return detail::as_own_result(flatten(flatten(run_op(std::move(op), padded), -2), -4, -2));
}

}  // namespace reel
