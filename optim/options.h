#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>

#include <reel/autograd/variable.h>
#include <reel/optim/learning_rate.h>

namespace reel::optim {

// Clips. They see sparse gradients merged, and leave alone parameters whose `need_clip` is false.

/// Clamps each element. Either bound may be infinite.
struct ClipByValue {
  double min, max;  ///< min <= max.
};

/// Scales each gradient g by max_norm / max(|g|, max_norm), where |g| is its L2 norm.
struct ClipByNorm {
  double max_norm;  ///< Positive.
};

/// As ClipByNorm, by the joint norm of all the gradients whose clip names the same `group`, in
/// whichever group of parameters they are. Such clips have the same `max_norm`. Unlike PyTorch's,
/// it adds no epsilon to the norm. Norms neither overflow nor underflow for finite gradients.
struct ClipByGlobalNorm {
  double max_norm;
  std::string group = {};
};

/// Returns the new gradient, computed in ordinary ops. Both arguments are dense, in f32 or f64; in
/// a lazy update they are the listed rows. If it throws, the step changes nothing.
using GradientFunction = std::function<Variable(const Variable& param, const Variable& grad)>;

/// Replaces each gradient by what `apply` returns.
struct CustomClip {
  GradientFunction apply;
  /// Whether it can run on some of the rows alone. Else parameter servers keep them together.
  bool elementwise = false;
};

/// Any one of them. The default is none.
using Clip = std::variant<std::monostate, ClipByValue, ClipByNorm, ClipByGlobalNorm, CustomClip>;

/// Replaces every optimizer's clip for this parameter. An empty one undoes that.
void set_clip(Variable param, Clip clip);

/// Its own clip, which is empty if it has none.
const Clip clip_of(const Variable& param);  // NOLINT(*-const-return-type): it is a copy.

// Regularizers. They run after the clip, so what they add is never clipped.

/// g += coeff sign(p), where sign(0) is 0.
struct L1Decay {
  double coeff;
};

/// g += coeff p
struct L2Decay {
  double coeff;
};

/// Replaces each clipped gradient by what `apply` returns.
struct CustomRegularizer {
  GradientFunction apply;
  bool elementwise = false;  ///< As for a clip.
};

/// Any one of them. The default is none.
using Regularizer = std::variant<std::monostate, L1Decay, L2Decay, CustomRegularizer>;

/// Replaces every optimizer's regularizer for this parameter, so `L2Decay{0}` opts out. An empty
/// one undoes that.
void set_regularizer(Variable param, Regularizer regularizer);

/// Its own regularizer, which is empty if it has none.
const Regularizer regularizer_of(const Variable& param);  // NOLINT(*-const-return-type)

/// What a step does with the rows that a sparse gradient leaves out.
///
/// In a lazy update, the count of updates belongs to the whole table, and the norms of LARS and
/// Lamb are those of the listed rows. An exact one builds the dense gradient only for a custom clip
/// or regularizer, or a rule on whole tensors.
///
/// `catch_up` takes Nesterov, any schedule or `lr_scale`, and clips that keep zero at zero. It
/// refuses L1Decay, custom clips and regularizers, ShardedOptimizer and DGCMomentum. On a GPU, in
/// f16 or bf16, channels last, in borrowed memory and under DataParallel, its steps are exact ones.
///
/// - A lookup or a sparse step catches up its own rows. Any other use of the values catches up the
///   whole table, at about the cost of an exact step. So does a step while a Tensor, a view or a
///   graph holds the table's memory, and one that fills the history of missed steps.
/// - That history holds about as many steps as the table has rows, from 128 to 32,768. It takes at
///   most 1 MiB, and each row takes two more bytes.
/// - Any number of threads may read the table between steps. Reading or saving it changes no bit of
///   the run, because the earlier values are kept until the next step. That can double the memory
///   of the table and its velocity, and a checkpoint holds them too.
/// - Writing to the table, or holding its memory across a step, can change the last bits. A pointer
///   or an Eigen map does not hold it, and so may show rows that are behind.
enum class SparseUpdate {
  exact,  ///< What a gradient of zero would. They are not visited if that cannot change them.
  lazy,   ///< Nothing, so the cost does not grow with the table.
  /// As `exact` to rounding, at about the cost of `lazy`: a row makes up the steps that it missed
  /// when it is next read, updated or saved. Only for SGD and Momentum, with L2 decay or none.
  catch_up,
};

/// What a step does if a gradient holds NaN or an infinity, or if a finite one would overflow a
/// weight or a slot. Either way it changes nothing.
///
/// To foresee an overflow, a step first tries risky updates on copies, which at least doubles their
/// cost. These are a parameter's first update and its first after a load, all updates of an f16
/// parameter, and those with a clipped gradient above about 2^30 or an extreme rate, such as 8.
/// Once a weight or a slot has passed 2^62, all updates are tried. A rule of your own that makes
/// NaN from ordinary numbers is caught only in the updates that are tried.
enum class OnNonFinite {
  fail,  ///< Throws, naming the parameter. A GPU is not waited for, so its next read throws.
  skip,  ///< Returns with `applied` false. So it waits for a GPU.
};

/// bf16 parameters keep no f32 master copy. Each new value goes up or down to a neighbouring bf16
/// by chance, so that it is right on average and small updates are not lost. That saves four bytes
/// an element, and a run still repeats and resumes exactly.
struct StochasticRounding {
  uint64_t seed = 0;  ///< It alone decides the draws, and no generator is used.
};

/// Of a group of parameters. A step is skipped whole, if any group asks for `skip`.
struct Options {
  LearningRate lr = 1e-3;                     ///< A number or a schedule.
  Clip clip = {};                             ///< For the parameters that have none of their own.
  Regularizer regularizer = {};               ///< Likewise.
  SparseUpdate sparse = SparseUpdate::exact;  ///< It matters for sparse gradients alone.
  OnNonFinite on_non_finite = OnNonFinite::fail;    ///< A LossScaler's step always skips.
  std::optional<StochasticRounding> rounding = {};  ///< It matters for bf16 parameters alone.
};

}  // namespace reel::optim
