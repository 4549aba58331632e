#include <reel/optim/lbfgs.h>

#include <algorithm>
#include <utility>

#include <reel/base/internal/option_checks.h>
#include <reel/ops/elementwise.h>
#include <reel/optim/internal/curvature_history.h>
#include <reel/optim/internal/flat_loss.h>
#include <reel/optim/internal/parameter_list.h>
#include <reel/optim/internal/team.h>

namespace reel::detail::lbfgs {
namespace {

// What the first iteration may take by default, so that a small max_iter cannot stall every call.
constexpr int64_t kTrialsOfAWholeSearch = 25;

const Annex& annex_for(const Variable& param) { return annex_of(Access::vertex(param)); }

void check_options(const optim::LBFGSOptions& options) {
  require_non_negative("LBFGS", "lr", options.lr);
  require_positive("LBFGS", "lr", options.lr);
  require_positive("LBFGS", "max_iter", options.max_iter);
  require_positive("LBFGS", "max_eval", options.max_eval.value_or(1));
  require_non_negative("LBFGS", "tolerance_grad", options.tolerance_grad);
  require_non_negative("LBFGS", "tolerance_change", options.tolerance_change);
  require_positive("LBFGS", "history_size", options.history_size);
}

void require_full_precision(const char* op, const Variable& param) {
  if (!is_half(param.dtype())) return;
  fail(
      "{}: {} is {}, which is too coarse for a line search; make it f32 or f64, as Module::to "
      "does, or freeze it",
      op, describe(param), param.dtype());
}

bool has_own_penalty(const Variable& param) {
  const optim::Regularizer own = optim::regularizer_of(param);
  if (const auto* l1 = std::get_if<optim::L1Decay>(&own)) return l1->coeff != 0;
  if (const auto* l2 = std::get_if<optim::L2Decay>(&own)) return l2->coeff != 0;
  return std::holds_alternative<optim::CustomRegularizer>(own);
}

void require_movable(const Variable& param) {
  require_full_precision(kMinimize, param);
  require_local(kMinimize, param, "only its ShardedOptimizer can update it");
  require_own_value(kMinimize, annex_for(param), param);
  if (!annex_for(param).team.expired()) {
    fail(
        "{}: {} belongs to a ShardedOptimizer or DGCMomentum; end that first, and use a "
        "DataParallel",
        kMinimize, describe(param));
  }
  if (const double scale = param.attributes().lr_scale; scale != 0 && scale != 1) {
    fail("{}: {} has an lr_scale of {}; one line search moves all parameters, so it must be 1 or 0",
         kMinimize, describe(param), scale);
  }
  if (has_own_penalty(param)) {
    fail(
        "{}: {} has a regularizer, which a line search cannot see; add its penalty to the loss, "
        "and call set_regularizer with an empty one",
        kMinimize, describe(param));
  }
}

// One call's iterations. It returns where they end.
Point descend(FlatLoss& loss, CurvatureHistory& history, const optim::LBFGSOptions& options) {
  const int64_t iterations = std::min(options.max_iter, INT64_MAX / 8);
  const int64_t max_eval = options.max_eval.value_or(iterations * 5 / 4);
  Point here = loss.start();
  for (int64_t done = 0; done < iterations; ++done) {
    if (largest(here.gradient) <= options.tolerance_grad) break;
    const auto search = [&](const Tensor& direction) {
      const int64_t least = done == 0 && !options.max_eval ? kTrialsOfAWholeSearch : 0;
      return search_line(here, direction, [&](const Tensor& at) { return loss.evaluate(at); },
                         {.first_step = options.lr,
                          .trials = std::max(max_eval - loss.evaluations() + 1, least),
                          .tolerance = options.tolerance_change});
    };
    std::optional<Point> next = search(history.direction(here.gradient));
    if (!next && done == 0 && !history.empty()) {
      // The history may be that of another loss, and would then stall every later call too.
      next = search(steepest_descent(here.gradient));
      if (!next || here.loss - next->loss <= options.tolerance_change) break;
      history.clear();
    }
    if (!next) break;
    history.add(here, *next);
    const Point last = std::exchange(here, *next);
    if (loss.evaluations() >= max_eval || last.loss - here.loss < options.tolerance_change ||
        largest(here.position - last.position) <= options.tolerance_change)
      break;
  }
  return here;
}

}  // namespace
}  // namespace reel::detail::lbfgs

namespace reel::optim {

class LBFGS::Impl {
 public:
  Impl(std::vector<Variable> params, const LBFGSOptions& options)
      : params_(detail::distinct_parameters("LBFGS", std::move(params))),
        options_(options),
        history_(options.history_size) {
    if (params_.empty()) detail::fail("LBFGS: the list of parameters is empty");
    detail::lbfgs::check_options(options);
    detail::ParameterMemory().add("LBFGS", params_);
    for (const Variable& param : params_) {
      if (detail::lbfgs::is_free(param)) detail::lbfgs::require_full_precision("LBFGS", param);
    }
  }

  double minimize(const std::function<Variable()>& loss) {
    const detail::ScopedValue<bool> minimizing(is_minimizing_, true);
    const std::shared_ptr<detail::Averager> averager = find_averager();
    if (!averager) return minimize_with(nullptr, loss);
    double last = 0;
    averager->crew().guard([&] { last = minimize_with(&averager->crew(), loss); });
    return last;
  }

  void list_state(State& state) {
    for (const Variable& param : params_)
      detail::require_own_value("Checkpoint", detail::lbfgs::annex_for(param), param);
    history_.list_state(state, params_);
  }

  bool is_minimizing() const { return is_minimizing_; }

 private:
  std::shared_ptr<detail::Averager> find_averager() const {
    for (const Variable& param : params_) {
      if (auto averager = detail::lbfgs::annex_for(param).averager.lock()) return averager;
    }
    return nullptr;
  }

  double minimize_with(detail::Crew* crew, const std::function<Variable()>& loss) {
    using namespace detail::lbfgs;
    if (!loss) detail::fail("{}: the function for the loss is empty", kMinimize);
    for (const Variable& param : params_) {
      if (!is_free(param)) continue;
      require_movable(param);
      const auto averager = annex_for(param).averager.lock();
      if ((averager ? &averager->crew() : nullptr) == crew) continue;
      detail::fail(
          "{}: {} is not in the DataParallel that others of this optimizer are in, so each rank "
          "would train its own; give all of them to one",
          kMinimize, detail::describe(param));
    }
    FlatLoss flat(params_, loss, crew);
    const RoleScope role(OpRole::optimize);
    try {
      CurvatureHistory history = history_;
      history.cover(flat.chosen(), flat.start().position);
      const Point last = descend(flat, history, options_);
      flat.move_to(last.position);
      if (crew != nullptr) crew->reconcile();
      history_ = std::move(history);
      return last.loss;
    } catch (...) {
      flat.move_to(flat.start().position);
      throw;
    }
  }

  std::vector<Variable> params_;
  LBFGSOptions options_;
  detail::lbfgs::CurvatureHistory history_;
  bool is_minimizing_ = false;
};

LBFGS::LBFGS(std::vector<Variable> parameters, const LBFGSOptions& options)
    : impl_(std::make_unique<Impl>(std::move(parameters), options)) {}

LBFGS::LBFGS(LBFGS&& other) noexcept = default;
LBFGS& LBFGS::operator=(LBFGS&& other) noexcept = default;
LBFGS::~LBFGS() = default;

LBFGS::Impl& LBFGS::impl(const char* op) const {
  if (!impl_) detail::fail("{}: the LBFGS has been moved from", op);
  if (impl_->is_minimizing()) {
    detail::fail("{}: it was called from an LBFGS's own loss; call it after minimize returns", op);
  }
  return *impl_;
}

double LBFGS::minimize(const std::function<Variable()>& loss) {
  return impl(detail::lbfgs::kMinimize).minimize(loss);
}

void LBFGS::list_state(State& state) const { impl("Checkpoint").list_state(state); }

}  // namespace reel::optim
