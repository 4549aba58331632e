#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include <reel/backend/device.h>
#include <reel/optim/rule.h>

// The joint between the Optimizer, which lists the work, and a rule's compiled loop.
namespace reel::detail {

inline constexpr size_t kMaxSlots = 4;

class Updater;
struct GpuPass;
struct RowGroups;

/// What is done to a gradient before the rule sees it, in this order.
struct Stages {
  /// It is multiplied by both, to clip it. Huge gradients need the factor
  /// to be split in two, because it is too small for their own dtype.
  std::array<double, 2> scales = {1, 1};
  double min = 0, max = 0;
  double l1_decay = 0, l2_decay = 0;
  bool clamps = false;
  bool is_clipped = false;  ///< Whether a clip covers it, even one that finds nothing to do.

  bool is_regularized() const { return l1_decay != 0 || l2_decay != 0; }
  bool does_nothing() const { return scales[0] == 1 && !clamps && !is_regularized(); }
  bool keeps_zero() const { return !is_regularized() && min <= 0 && 0 <= max; }
};

/// What rounds a bf16 parameter that has no master copy. A server has some of its rows: from the
/// element `first` on, with `gap` others after each.
struct Dither {
  uint32_t key = 0;  ///< Of the seed and the step.
  uint32_t first = 0, gap = 0;
};

/// One parameter's part in a step. Its arrays have no gaps, and all lie alike.
struct Update {
  enum class Rows : uint8_t {
    dense,   ///< The gradient has the parameter's size.
    listed,  ///< It has the rows `ids`, and only they are updated.
    all,     ///< Likewise, but the others are updated too, with a gradient of zero.
  };

  const Updater* updater = nullptr;
  Device device = {};
  int64_t size = 0;
  /// These are in `step.dtype`. For an f16 or bf16 parameter, the first is its master copy,
  /// and null if it has none.
  void* parameter = nullptr;
  std::array<void*, kMaxSlots> slots = {};
  optim::Step step = {};
  Stages stages = {};
  const void* gradient = nullptr;
  DType gradient_dtype = DType::f32;
  Rows rows = Rows::dense;
  DType half_dtype = DType::f16;
  bool is_suspect = false;            ///< Whether it is to be tried out, whatever its gradient is.
  bool is_checked = false;            ///< Whether its gradient is known to be finite and usual.
  bool is_master_current = false;     ///< Whether that copy is known to round to the parameter.
  void* half = nullptr;               ///< That f16 or bf16 parameter itself.
  std::span<const int64_t> ids = {};  ///< Unique and ascending, up to any padding on a GPU.
  int64_t width = 0;                  ///< Of a row. It may be left at 0 if nothing goes by rows.
  const RowGroups* terms =
      nullptr;  ///< In place of `gradient`: what each listed row is the sum of.
  Dither dither = {};
  double gradient_squares = 0;  ///< Their sum before any stage. A usual one may be left at 0.
};

/// Elements of a span that are contiguous in the parameter and in the gradient.
struct SpanPart {
  int64_t offset, size;
  int64_t place;     ///< Among the elements that the span updates.
  int64_t upcoming;  ///< The offset of a later row that is worth asking for now, or negative.
};

/// The elements [begin, end) of an update, and its gradient and ids for them. Whole tensors, chosen
/// rows and a server's slices differ only in how their spans are listed.
struct Span {
  const Update* update;
  int64_t begin, end;
  const void* gradient;
  int64_t gradient_size;
  std::span<const int64_t> ids;
  /// Stand-ins for the parameter and then each slot, with just the elements that it updates. Null
  /// where the update's own array is to be used.
  const std::array<void*, 1 + kMaxSlots>* copies = nullptr;

  void* own_array(size_t which) const {
    return which == 0 ? update->parameter : update->slots[which - 1];
  }
  void* copy(size_t which) const { return copies == nullptr ? nullptr : (*copies)[which]; }
  /// Array 0 is the parameter, and the slots follow.
  template <class T>
  T* array_at(size_t which, const SpanPart& at) const {
    return copy(which) != nullptr ? static_cast<T*>(copy(which)) + at.place
                                  : static_cast<T*>(own_array(which)) + at.offset;
  }

  /// The elements that it updates.
  int64_t size() const {
    return update->rows == Update::Rows::listed ? gradient_size : end - begin;
  }
};

/// Whether a rule has at most one slot, and its step is linear in that, the parameter and the
/// gradient. It is not a member, which a user's rule could inherit while it replaces `update`.
template <class Rule>
inline constexpr bool kIsLinearRule = false;

class Updater {
 public:
  /// What an element's update depends on.
  enum class Reach : uint8_t {
    element,  ///< So slots lie as the parameter does.
    row,      ///< Spans hold whole rows, and the first axis of each slot is the parameter's.
    tensor,   ///< `apply` computes the new values, and spans only store them.
  };

  /// Most are as rule.h describes them.
  struct Facts {
    const char* name;
    Reach reach = Reach::element;
    optim::ParameterFilter no_decay = {};
    bool needs_norms = false, has_totals = false;
    /// For GPUs. Else it is recorded, and its constants need its norms on the host.
    bool has_kernel = false;
    bool rests_at_zero = false, is_always_lazy = false, is_linear = false;
    /// Its slots are as internal/slot_codes.h has them, and `update` gets copies in floats.
    bool has_coded_slots = false;
    /// Unless it is 0, the weights to evaluate are the parameter plus this much of slot 0.
    double evaluation_shift = 0;
  };

  explicit Updater(Facts facts) : facts_(std::move(facts)) {}
  virtual ~Updater() = default;
  const Facts& facts() const { return facts_; }
  /// For one that does a part of another rule's work.
  void rename(const char* name) { facts_.name = name; }

  /// The one that updates such a parameter.
  virtual const Updater& for_shape(const Shape& /*shape*/) const { return *this; }
  /// One that these options do not use has no name.
  virtual std::vector<optim::Slot> slots_for(const Shape& shape) const = 0;
  virtual std::array<double, 2> totals(const optim::Step& /*step*/) const { return {}; }
  /// The update of a rule on whole tensors.
  virtual void apply(Variable& /*p*/, const Variable& /*g*/, std::span<Variable> /*slots*/,
                     const optim::Step& /*step*/) const {}

  // These two run on the calling thread, and take gradients in `step.dtype`.

  /// Clips, regularizes and updates in one pass.
  virtual void update(std::span<const Span> spans) const = 0;
  /// The sums of the squares of the rule's two norm terms, each first multiplied by its scale.
  virtual std::array<double, 2> sum_norm_squares(const Span& /*span*/,
                                                 const std::array<double, 2>& /*scales*/) const {
    return {};
  }
  /// Either of those, on a GPU.
  virtual void launch(const GpuPass& pass) const = 0;

 private:
  Facts facts_;
};

/// Throws if the rule's options are bad. The library's rules specialize it, so that it holds their
/// loops for each instruction set; fused_update.h defines it for all others.
template <optim::Rule Rule>
std::unique_ptr<Updater> make_updater(const Rule& rule);

}  // namespace reel::detail

// Each family's header lists its rules once, in a macro that applies `X` to each. The declarations,
// the CPU's loops and the GPU's kernels are all made from that list.
#define REEL_DECLARE_UPDATER(Rule)                                   \
  template <>                                                        \
  std::unique_ptr<reel::detail::Updater> reel::detail::make_updater( \
      const reel::optim::Rule& rule);
