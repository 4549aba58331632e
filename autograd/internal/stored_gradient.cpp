#include <reel/autograd/internal/stored_gradient.h>

#include <algorithm>
#include <utility>

#include <reel/autograd/internal/gradient_sum.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/tensor/internal/sums.h>

namespace reel::detail {
namespace {

Variable unshared(const Tensor& like, Variable x) {
  return is_reusable(x) && lies_like(like, x) ? std::move(x) : copy_like(like, x, x.dtype());
}

int64_t row_count(const Variable& sparse) {
  return StoredRows::ids(sparse.selected_rows()).numel();
}

}  // namespace

Variable StoredGradient::shown() {
  const std::scoped_lock lock(mutex_);
  bring_up_to_date();
  if (!values_.sum.defined() || values_.sum.dtype() == dtype_) return values_.sum;
  // The scale is there because f16 cannot hold this gradient at its true size.
  if (dtype_ == DType::f16 && marks_.loss_scale != 0) return values_.sum;
  if (!values_.rounded.defined()) {
    const EnableGrad keeps_its_graph;
    values_.rounded = in_dtype(values_.sum, dtype_);
    rounded_version_ = stored_values(values_.rounded).version();
  }
  return values_.rounded;
}

Variable StoredGradient::exact() {
  const std::scoped_lock lock(mutex_);
  bring_up_to_date();
  return values_.sum;
}

void StoredGradient::add(Variable term, DType dtype, const Tensor& like, const PassMarks& pass) {
  Values old;
  const std::scoped_lock lock(mutex_);
  if (values_.rounded.defined()) bring_up_to_date();
  mark(pass);
  dtype_ = dtype;
  old.rounded = std::exchange(values_.rounded, {});
  Variable& sum = values_.sum;
  if (!sum.defined()) {
    sum = unshared(like, std::move(term));
    return;
  }
  if (is_half(sum.dtype())) sum = in_dtype(sum, DType::f32);
  if (is_half(term.dtype()) && (term.is_sparse() || sum.is_sparse())) term = copy(term, DType::f32);
  if (can_wait(term)) {
    const int64_t rows = row_count(term);
    if (rows > 0) waiting_.push_back(unshared(like, std::move(term)).selected_rows());
    waiting_rows_ += rows;
    if (waiting_rows_ >= row_count(sum)) merge_waiting_rows();
  } else {
    merge_waiting_rows();
    if (!is_reusable(sum)) old.sum = sum;
    if (term.is_dense() && sum.is_dense() && is_reusable(sum) && term.stop_gradient())
      return add_widened_into(sum.value(), term.value());
    accumulate(sum, std::move(term));
    if (!lies_like(like, sum)) sum = copy_like(like, sum, sum.dtype());
  }
}

void StoredGradient::set(Variable gradient, DType dtype) {
  if (gradient.defined() && is_from_scaled_pass()) check_for_overflow();
  Values old;
  const std::scoped_lock lock(mutex_);
  old = take_sum();
  old.without_left_overs = std::exchange(values_.without_left_overs, {});
  marks_.is_minimizing = false;
  if (!gradient.defined()) {
    old.overflow = std::exchange(values_.overflow, {});
    marks_.loss_scale = 0;
    return;
  }
  dtype_ = dtype;
  values_.sum = std::move(gradient);
  ++arrivals_;
}

void StoredGradient::rewrite(Variable gradient, DType dtype) {
  Values old;
  const std::scoped_lock lock(mutex_);
  old = take_sum();
  dtype_ = dtype;
  values_.sum = std::move(gradient);
}

void StoredGradient::rewrite(Variable gradient, DType dtype, const PassMarks& pass) {
  {
    const std::scoped_lock lock(mutex_);
    mark({pass.loss_scale, pass.is_minimizing || marks_.is_minimizing});
  }
  rewrite(std::move(gradient), dtype);
}

bool StoredGradient::has_left_overs() {
  const std::scoped_lock lock(mutex_);
  return marks_.is_minimizing;
}

Variable StoredGradient::without_left_overs() {
  const std::scoped_lock lock(mutex_);
  bring_up_to_date();
  return marks_.is_minimizing ? values_.without_left_overs : values_.sum;
}

void StoredGradient::drop_left_overs() {
  Values old;
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(marks_.is_minimizing, false)) return;
  old = take_sum();
  old.overflow = std::exchange(values_.overflow, {});
  values_.sum = std::exchange(values_.without_left_overs, {});
  if (!values_.sum.defined()) marks_.loss_scale = 0;
}

bool StoredGradient::is_from_scaled_pass() {
  const std::scoped_lock lock(mutex_);
  return marks_.loss_scale > 0;
}

bool StoredGradient::check_for_overflow() {
  const std::scoped_lock lock(mutex_);
  if (values_.overflow.defined()) return false;
  bring_up_to_date();
  if (!values_.sum.defined() || squares_of(values_.sum).is_finite()) return true;
  if (marks_.loss_scale > 1)
    values_.overflow = converted_in_order(values_.sum, values_.sum.dtype());
  return false;
}

Variable StoredGradient::overflow() {
  const std::scoped_lock lock(mutex_);
  return values_.overflow;
}

void StoredGradient::forget_loss_scale() {
  const std::scoped_lock lock(mutex_);
  values_.overflow = {};
  marks_.loss_scale = 0;
}

void StoredGradient::bring_up_to_date() {
  merge_waiting_rows();
  if (values_.rounded.defined() && stored_values(values_.rounded).version() != rounded_version_)
    values_.sum = std::exchange(values_.rounded, {});
}

void StoredGradient::merge_waiting_rows() {
  if (waiting_.empty()) return;
  ScratchVector<SelectedRows> parts{values_.sum.selected_rows()};
  parts.insert(parts.end(), waiting_.begin(), waiting_.end());
  values_.sum = merge_rows(parts);
  waiting_.clear();
  waiting_rows_ = 0;
}

// Left-overs that a plain pass adds to become a part of the sum like any other.
void StoredGradient::mark(const PassMarks& pass) {
  if (pass.is_minimizing != marks_.is_minimizing) {
    bring_up_to_date();
    values_.without_left_overs = pass.is_minimizing ? values_.sum : Variable();
  }
  marks_ = {std::max(marks_.loss_scale, pass.loss_scale), pass.is_minimizing};
  ++arrivals_;
}

StoredGradient::Values StoredGradient::take_sum() {
  waiting_.clear();
  waiting_rows_ = 0;
  return {std::exchange(values_.sum, {}), std::exchange(values_.rounded, {}), {}, {}};
}

// Only where nobody could tell.
bool StoredGradient::can_wait(const Variable& term) const {
  return term.is_sparse() && term.stop_gradient() && values_.sum.is_sparse() &&
         values_.sum.is_exclusive();
}

}  // namespace reel::detail
