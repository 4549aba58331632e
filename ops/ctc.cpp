#include <reel/ops/ctc.h>

#include <reel/autograd/internal/primitives.h>
#include <reel/kernels/ctc.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/loss.h>
#include <reel/ops/logic.h>
#include <reel/tensor/internal/indexing.h>

namespace reel {
namespace detail {
namespace {

// It is on the tape only so that a second derivative is refused, and not taken for 0.
struct CtcSlopes {
  static constexpr const char* name = "ctc_loss";
  const CtcTargets* targets;  // For `forward` alone.

  Tensor forward(const Tensor& log_probs) const { return ctc_slopes(*targets, log_probs); }
  [[noreturn]] static void backward(BackwardContext& /*pass*/) {
    fail("ctc_loss: its gradient cannot be differentiated by the log-probabilities");
  }
};

struct CtcLosses {
  static constexpr const char* name = "ctc_loss";
  CtcTargets targets;

  Tensor forward(const Tensor& log_probs) const { return ctc_losses(targets, log_probs); }
  static void save(SaveContext& tape) { tape.save_input(0); }
  void backward(BackwardContext& pass) const {
    pass.send(0, weighted(run_op(CtcSlopes{&targets}, pass.input(0)), unsqueeze(pass.grad(), 1)));
  }
};

// As contiguous i64 on the CPU.
Tensor ctc_integers(const Variable& given, int input, const char* what) {
  require_dense(CtcLosses::name, given, input);
  if (is_floating(given.dtype()) || given.dtype() == DType::boolean)
    fail("ctc_loss: the {} are {}; they must be integers", what, given.dtype());
  note_read(given.value());
  return given.value().to(Device::cpu()).to(DType::i64).contiguous();
}

void require_ctc_lengths(const Tensor& lengths, const char* what, int64_t samples, int64_t most) {
  if (lengths.rank() > 1 || lengths.numel() != samples) {
    fail("ctc_loss: the {} lengths are {}; they must be [{}], one for each sample", what,
         lengths.shape(), samples);
  }
  for (int64_t i = 0; const int64_t length : ids_of(lengths)) {
    if (length < 0 || length > most)
      fail("ctc_loss: the {} length of sample {} is {}; it must be from 0 to {}", what, i, length,
           most);
    ++i;
  }
}

// For log-probabilities [T, N, C].
CtcTargets ctc_targets_of(const Shape& shape, const Tensor& labels, const Tensor& frames,
                          const Tensor& lengths, int64_t blank) {
  const int64_t samples = shape[1];
  const int64_t classes = shape[2];
  if (blank < 0 || blank >= classes)
    fail("ctc_loss: the blank is {}; it must be one of the {} classes", blank, classes);
  const bool is_padded = labels.rank() == 2 && labels.shape()[0] == samples;
  if (!is_padded && labels.rank() != 1) {
    fail("ctc_loss: the targets are {}; they must be [{}, S], or all in one vector", labels.shape(),
         samples);
  }
  const int64_t room = labels.shape()[-1];
  require_ctc_lengths(frames, "input", samples, shape[0]);
  require_ctc_lengths(lengths, "target", samples, room);
  if (!is_padded) {
    double total = 0;
    for (const int64_t length : ids_of(lengths)) total += static_cast<double>(length);
    if (total != static_cast<double>(room)) {
      fail("ctc_loss: the target lengths add up to {}; a vector of {} targets needs as many", total,
           room);
    }
  }
  CtcTargets targets;
  for (int64_t i = 0, start = 0; i < samples; ++i) {
    const int64_t length = ids_of(lengths)[i];
    targets.samples.push_back({ids_of(frames)[i], std::ssize(targets.labels), 2 * length + 1});
    targets.labels.push_back(blank);
    for (const int64_t label : ids_of(labels).subspan(start, length)) {
      if (label < 0 || label >= classes || label == blank) {
        fail(
            "ctc_loss: target {} has the label {}; it must be one of the {} classes, and not the "
            "blank, {}",
            i, label, classes, blank);
      }
      targets.labels.insert(targets.labels.end(), {label, blank});
    }
    start += is_padded ? room : length;
  }
  return targets;
}

}  // namespace
}  // namespace detail

Variable ctc_loss(const Variable& log_probs, const Variable& targets, const Variable& input_lengths,
                  const Variable& target_lengths, const CtcLossOptions& options) {
  using namespace detail;
  const RoleScope role = as_loss();
  const DType dtype = require_floats(CtcLosses::name, Precision::high, log_probs);
  const bool is_batch = log_probs.rank() == 3;
  if (!is_batch && log_probs.rank() != 2) {
    fail("ctc_loss: the log-probabilities are {}; they must be [T, N, C] or [T, C]",
         log_probs.shape());
  }
  const Variable batch = widen(is_batch ? log_probs : unsqueeze(log_probs, 1));
  const Tensor labels = ctc_integers(targets, 1, "targets");
  const Tensor frames = ctc_integers(input_lengths, 2, "input lengths");
  const Tensor lengths = ctc_integers(target_lengths, 3, "target lengths");
  Variable losses = run_op(
      CtcLosses{ctc_targets_of(batch.shape(), labels, frames, lengths, options.blank)}, batch);
  if (options.zero_infinity) losses = where(losses == INFINITY, 0, losses);
  if (options.reduction == Reduction::mean)
    losses = losses / to(cast(maximum(lengths, 1), losses.dtype()), losses.device());
  if (!is_batch) losses = as_own_result(reshape(losses, {}));
  return cast(reduced(losses, options.reduction), dtype);
}

}  // namespace reel
