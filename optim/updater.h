#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include <reel/optim/rules.h>

// The joint between the Optimizer, which lists the work, and a rule's compiled loop.
namespace reel::detail {

inline constexpr size_t kMaxSlots = 3;

/// Contiguous f32 or f64 elements of one parameter, with all that their update needs. Whole
/// tensors, chosen rows and a server's slices differ only in how their spans are listed.
struct Span {
  int64_t size;
  void* parameter;
  const void* gradient;
  std::array<void*, kMaxSlots> slots;
  optim::Step step;
  /// The gradient is multiplied by both. Huge gradients need a clip's factor to be split in two,
  /// because it is too small for their own dtype.
  std::array<double, 2> gradient_scales;
  double l2_decay;
};

class Updater {
 public:
  virtual ~Updater() = default;
  virtual std::span<const char* const> slot_names() const = 0;
  /// Clips, regularizes and updates in one pass, on the calling thread.
  virtual void run(std::span<const Span> spans) const = 0;
};

/// Throws if the rule's options are bad. It is compiled, in rules.cpp, for each rule in rules.h.
template <class Rule>
std::unique_ptr<Updater> make_updater(const Rule& rule);

}  // namespace reel::detail
