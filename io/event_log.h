#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <reel/autograd/variable.h>

namespace reel::nn {
class Module;
}

namespace reel::io {

/// A log of a run, in TensorBoard's format. An entry is in the file when its call returns, so it
/// can be read at once, and outlasts a kill; a power cut may lose the latest. Copies share the
/// file, and may be used on any thread.
///
/// A tag names a series of one kind. It is any UTF-8 text but the empty one, and TensorBoard groups
/// tags by what comes before a '/'. An entry hides those of its tag at the same or a later step,
/// also in the folder's older files. So a resumed run shows as one curve.
class EventLog {
 public:
  /// Starts a new file in the folder, which it makes if need be. Give each run a folder of its own,
  /// and of several ranks let only one log there.
  explicit EventLog(const std::string& folder);

  /// The format keeps it as an f32.
  void scalar(const std::string& tag, double value, int64_t step) const;

  /// Counts the elements, of any dtype, in 64 equal buckets from the least to the greatest. The
  /// rows that a sparse variable leaves out are zeros. If there are NaNs or infinities, their count
  /// goes to the scalar "TAG/non_finite" instead. It waits for a GPU.
  void histogram(const std::string& tag, const Variable& values, int64_t step) const;

  /// Takes [height, width], or [channels, height, width] for grey, RGB or RGBA, with at most 2^26
  /// pixels. The dtype is u8, or a float type that is clamped to [0, 1]. It waits for a GPU.
  void image(const std::string& tag, const Variable& pixels, int64_t step) const;

  /// Of its file.
  const std::string& path() const;

 private:
  class File;
  File& file() const;
  std::shared_ptr<File> file_;
};

/// For `log_gradient` and `log_gradients`.
struct GradientLogOptions {
  int64_t every = 100;     ///< It logs at the steps that are multiples of this.
  bool histograms = true;  ///< False leaves only the scalars.
};

/// A hook for `Variable::register_reduce_hook`, which logs a leaf's stored gradient at the step
/// that `step()` returns. The scalars are "gradient_norm/NAME" and "gradient_max_abs/NAME", which
/// are NaN unless all elements are finite, and the share of zeros, "gradient_zeros/NAME". The
/// histogram is "gradients/NAME". Where several passes add up to one step, their sum is what shows.
/// That is before any clip, and before the mean over ranks. It waits for a GPU when it logs.
ReduceHook log_gradient(const EventLog& log, const std::string& name, std::function<int64_t()> step,
                        const GradientLogOptions& options = {});

/// Registers that hook on each parameter that is not frozen, under its name in the model.
std::vector<HookHandle> log_gradients(const EventLog& log, const nn::Module& model,
                                      const std::function<int64_t()>& step,
                                      const GradientLogOptions& options = {});

}  // namespace reel::io
