#include <reel/optim/row_rules.h>

#include <reel/backend/internal/visit.h>
#include <reel/base/internal/option_checks.h>
#include <reel/optim/adagrad_rules.h>
#include <reel/optim/adam_rules.h>
#include <reel/optim/internal/built_in_rule.h>
#include <reel/optim/internal/slot_codes.h>
#include <reel/tensor/internal/indexing.h>

namespace reel::detail {
namespace {

class RowUpdater : public Updater {
 public:
  const Updater& for_shape(const Shape& shape) const final {
    return shape.rank() > 1 && row_width(shape) > 1 ? *this : plain();
  }

 protected:
  RowUpdater(Facts own, std::unique_ptr<Updater> plain)
      : Updater(std::move(own)), plain_(std::move(plain)) {
    plain_->rename(facts().name);
  }
  const Updater& plain() const { return *plain_; }

 private:
  std::unique_ptr<Updater> plain_;
};

class RowwiseUpdater final : public RowUpdater {
 public:
  explicit RowwiseUpdater(const optim::Adagrad& options)
      : RowUpdater({.name = optim::RowwiseAdagrad::name,
                    .reach = Reach::row,
                    .has_kernel = true,
                    .rests_at_zero = true},
                   make_updater(options)),
        options_(options) {}

  std::vector<optim::Slot> slots_for(const Shape& shape) const override {
    return {{optim::RowwiseAdagrad::slot_names[0], {shape[0]}, options_.initial_accumulator}};
  }

  void update(std::span<const Span> spans) const override {
    for (const Span& span : spans)
      visit_real(span.update->step.dtype, [&]<class T>() { update_rows<T>(span); });
  }

  void launch([[maybe_unused]] const GpuPass& pass) const override {
    if constexpr (kHasCuda)
      gpu::run_rowwise_adagrad(pass, options_.constants(pass.updates.front().step).epsilon);
  }

 private:
  // A row's sum, root and quotient each wait for the last, so several rows go through them
  // together.
  template <class T>
  void update_rows(const Span& span) const {
    const Update& update = *span.update;
    const optim::Adagrad::Constants c = options_.constants(update.step);
    simd::vectorize<T>([&span, &update, c, width = update.width]<class V>() {
      constexpr int kTogether = 16;
      struct Row {
        T *p, *s;
        const T* g;
      };
      std::array<Row, kTogether> rows;
      int count = 0;
      const auto finish_as = [&](const auto& gradient_at) {
        std::array<T, kTogether> squares{};
        std::array<T, kTogether> sums{};
        for (int i = 0; i < count; ++i) {
          V total = 0;
          simd::for_each_vector<V>(width, [&, row = rows[i]](auto at) {
            const V g = at.pad(gradient_at(row, at), 0);
            total = total + g * g;
          });
          squares[i] = total.sum_of_lanes();
          sums[i] = *rows[i].s;
        }
        std::array<T, kTogether> rates;
        simd::for_each_vector<V>(kTogether, [&](auto at) {
          const V s = at.load(sums.data()) + at.load(squares.data()) / width;
          at.store(sums.data(), s);
          at.store(rates.data(), c.lr / (sqrt(s) + c.epsilon));
        });
        for (int i = 0; i < count; ++i) {
          *rows[i].s = sums[i];
          simd::for_each_vector<V>(width, [&, row = rows[i], rate = V(rates[i])](auto at) {
            at.store(row.p, at.load(row.p) - rate * gradient_at(row, at));
          });
        }
        count = 0;
      };
      const VectorStages<V> stages(update.stages);
      const bool is_listed = update.rows == Update::Rows::listed;
      const bool is_plain = update.rows != Update::Rows::all && update.stages.does_nothing();
      const auto finish = [&] {
        if (is_plain) return finish_as([](const Row& row, auto at) { return at.load(row.g); });
        finish_as([&](const Row& row, auto at) {
          return stages.apply(row.g == nullptr ? V() : at.load(row.g), at.load(row.p));
        });
      };
      T* const own_sums = static_cast<T*>(update.slots[0]);
      T* copied_sum = static_cast<T*>(span.copy(1));
      const int64_t* next_id = span.ids.data();
      int64_t rows_left = span.size() / width;
      for_each_stretch<T>(span, [&](const SpanPart& stretch, const T* gradient) {
        T* s = own_sums + (is_listed ? *next_id++ : stretch.offset / width);
        T* const p = span.array_at<T>(0, stretch);
        if (is_listed && update.terms == nullptr) {
          __builtin_prefetch(s);
          prefetch_row(p, width * sizeof(T));
        }
        for (int64_t done = 0; done < stretch.size; done += width) {
          rows[count++] = {p + done, copied_sum != nullptr ? copied_sum++ : s++,
                           gradient == nullptr ? nullptr : gradient + done};
          if (--rows_left == 0 || count == kTogether) finish();
        }
      });
    });
  }

  optim::Adagrad options_;
};

// On a CPU, a StagedSpan decodes and encodes the moments around AdamW's own loop.
class CodedAdamUpdater final : public RowUpdater {
 public:
  explicit CodedAdamUpdater(optim::AdamW options)
      : RowUpdater({.name = optim::Adam8bit::name,
                    .reach = Reach::row,
                    .no_decay = options.no_decay,
                    .has_kernel = true,
                    .has_coded_slots = true},
                   make_updater(options)),
        options_(std::move(options)) {}

  std::vector<optim::Slot> slots_for(const Shape& shape) const override {
    const auto& names = optim::Adam8bit::slot_names;
    const Shape blocks{shape[0], blocks_in_a_row(row_width(shape))};
    return {{names[0], shape}, {names[1], shape}, {names[2], blocks}, {names[3], blocks}};
  }

  void update(std::span<const Span> spans) const override { plain().update(spans); }

  void launch([[maybe_unused]] const GpuPass& pass) const override {
    if constexpr (kHasCuda) gpu::run_coded_adam(pass, options_);
  }

 private:
  optim::AdamW options_;
};

}  // namespace

template <>
std::unique_ptr<Updater> make_updater(const optim::RowwiseAdagrad& rule) {
  require_non_negative(optim::RowwiseAdagrad::name, "epsilon", rule.epsilon);
  require_non_negative(optim::RowwiseAdagrad::name, "initial_accumulator",
                       rule.initial_accumulator);
  return std::make_unique<RowwiseUpdater>(optim::Adagrad{rule.epsilon, rule.initial_accumulator});
}

// Codes have the range of f32, so for f64 too the epsilon must stand in for a root that was lost.
template <>
std::unique_ptr<Updater> make_updater(const optim::Adam8bit& rule) {
  constexpr const char* kName = optim::Adam8bit::name;
  require_decay_rate(kName, "beta1", rule.beta1);
  require_decay_rate(kName, "beta2", rule.beta2);
  require_non_negative(kName, "epsilon", rule.epsilon);
  require_non_negative(kName, "weight_decay", rule.weight_decay);
  return std::make_unique<CodedAdamUpdater>(
      optim::AdamW{.beta1 = rule.beta1,
                   .beta2 = rule.beta2,
                   .epsilon = usable_root_epsilon(rule.epsilon, DType::f32),
                   .weight_decay = rule.weight_decay,
                   .no_decay = rule.no_decay});
}

}  // namespace reel::detail
