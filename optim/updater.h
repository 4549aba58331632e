#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include <reel/optim/rules.h>

// The joint between the Optimizer, which lists the work, and a rule's compiled loop.
namespace reel::detail {

inline constexpr size_t kMaxSlots = 3;

/// What is done to a gradient before the rule sees it, in this order.
struct Stages {
  bool is_clipped = false;  ///< Whether a clip covers it, even one that finds nothing to do.
  /// It is multiplied by both. Huge gradients need a clip's factor to be split in two, because it
  /// is too small for their own dtype.
  std::array<double, 2> scales = {1, 1};
  bool clamps = false;
  double min = 0, max = 0;
  double l1_decay = 0, l2_decay = 0;

  bool is_regularized() const { return l1_decay != 0 || l2_decay != 0; }
  bool keeps_zero() const { return !is_regularized() && min <= 0 && 0 <= max; }
};

/// One parameter's part in a step. Its arrays are contiguous f32 or f64.
struct Update {
  enum class Rows : uint8_t {
    dense,   ///< The gradient has the parameter's size.
    listed,  ///< It has the rows `ids`, and only they are updated.
    all,     ///< Likewise, but the others are updated too, with a gradient of zero.
  };

  int64_t size;
  void* parameter;
  std::array<void*, kMaxSlots> slots;
  optim::Step step;
  Stages stages;
  const void* gradient = nullptr;
  Rows rows = Rows::dense;
  std::span<const int64_t> ids = {};  ///< Unique and ascending.
  int64_t width = 0;
};

/// The elements [begin, end) of an update, and its gradient and ids for them. Whole tensors, chosen
/// rows and a server's slices differ only in how their spans are listed.
struct Span {
  const Update* update;
  int64_t begin, end;
  const void* gradient;
  int64_t gradient_size;
  std::span<const int64_t> ids;
};

class Updater {
 public:
  virtual ~Updater() = default;
  // These four are as rules.h describes them.
  virtual const char* name() const = 0;
  virtual std::span<const char* const> slot_names() const = 0;
  virtual double slot_start() const = 0;
  virtual bool rests_at_zero() const = 0;
  /// Clips, regularizes and updates in one pass, on the calling thread.
  virtual void run(std::span<const Span> spans) const = 0;
};

/// Throws if the rule's options are bad. It is compiled, in rules.cpp, for each rule in rules.h.
template <class Rule>
std::unique_ptr<Updater> make_updater(const Rule& rule);

}  // namespace reel::detail
