// A sample on each thread, and a state in each lane. The losses need two rows of sums at a time.
// The slopes compute all rows again, so that nothing of that size waits for backward.

#include <reel/backend/cpu/parallel.h>
#include <reel/backend/cpu/simd.h>
#include <reel/backend/internal/visit.h>
#include <reel/kernels/ctc.h>
#include <reel/kernels/formulas/ctc.h>

namespace reel::detail::cpu {
namespace {

// Rows of logs, one for each state of a sample. Two impossible states lie beyond both ends of each.
class CtcRows {
 public:
  CtcRows(int64_t count, int64_t states)
      : stride_(states + 2), logs_(count * stride_ + 2, -INFINITY) {}

  double* operator[](int64_t row) { return logs_.data() + row * stride_ + 2; }

 private:
  int64_t stride_;
  ScratchVector<double> logs_;
};

class CtcLattice {
 public:
  CtcLattice(const CtcProblem& p, int64_t sample)
      : log_probs_(p.log_probs),
        sample_(sample),
        frames_(p.targets.samples[sample].frames),
        states_(p.targets.samples[sample].states),
        labels_(p.targets.labels.data() + p.targets.samples[sample].first),
        skips_(1, states_) {
    for (int64_t s = 0; s < states_; ++s) {
      if (may_skip_to(labels_, s)) skips_[0][s] = 0;
    }
  }

  double loss() {
    CtcRows rows(2, states_);
    return -walk_forward(rows, 2);
  }

  void write_slopes(const Tensor& slopes, void* first) {
    CtcRows arriving(frames_ + 1, states_);
    const double total = walk_forward(arriving, frames_ + 1);
    CtcRows leaving(2, states_);
    leaving[frames_ % 2][states_ - 1] = 0;
    ScratchVector<double> of_classes(log_probs_.shape()[2]);
    for (int64_t frame = frames_ - 1; frame >= 0; --frame) {
      double* rest = leaving[frame % 2];
      double* shares = arriving[frame + 1];
      step(leaving[(frame + 1) % 2], 1, skips_[0] + 2, rest);
      simd::vectorize<double>([=, count = states_]<class V>() {
        simd::for_each_vector<V>(count, [&](auto at) {
          at.store(shares, exp(at.load(shares) + at.load(rest) - total));
        });
      });
      for (int64_t s = 0; s < states_; ++s) of_classes[labels_[s]] = 0;
      of_classes[labels_[0]] = -sum_of_blanks(shares);
      for (int64_t s = 1; s < states_; s += 2) of_classes[labels_[s]] -= shares[s];
      visit_real(slopes.dtype(), [&]<class T>() {
        T* row = static_cast<T*>(first) + offset_in(slopes, frame);
        const int64_t stride = slopes.strides()[2];
        for (int64_t s = 0; s < states_; ++s)
          row[labels_[s] * stride] = static_cast<T>(of_classes[labels_[s]]);
      });
      add_frame(frame, rest);
    }
  }

 private:
  // The log of the target's probability. The paths that end with frame i go to row i + 1, modulo
  // `count`.
  double walk_forward(CtcRows& rows, int64_t count) {
    rows[0][0] = 0;
    for (int64_t frame = 0; frame < frames_; ++frame) {
      double* next = rows[(frame + 1) % count];
      step(rows[frame % count], -1, skips_[0], next);
      add_frame(frame, next);
    }
    CtcRows end(1, states_);
    step(rows[frames_ % count], -1, skips_[0], end[0]);
    return end[0][states_ - 1];
  }

  // Sums each state with the two next to it on one side.
  void step(const double* from, int side, const double* skips, double* to) const {
    simd::vectorize<double>([=, count = states_]<class V>() {
      simd::for_each_vector<V>(count, [&](auto at) {
        at.store(to, log_of_total(at.load(from), at.load(from + side),
                                  at.load(from + side + side) + at.load(skips)));
      });
    });
  }

  void add_frame(int64_t frame, double* logs) const {
    visit_real(log_probs_.dtype(), [&]<class T>() {
      const T* row = log_probs_.data<T>() + offset_in(log_probs_, frame);
      const int64_t stride = log_probs_.strides()[2];
      for (int64_t s = 0; s < states_; ++s) logs[s] += row[labels_[s] * stride];
    });
  }

  double sum_of_blanks(const double* shares) const {
    double total = 0;
    for (int64_t s = 0; s < states_; s += 2) total += shares[s];
    return total;
  }

  int64_t offset_in(const Tensor& x, int64_t frame) const {
    return frame * x.strides()[0] + sample_ * x.strides()[1];
  }

  const Tensor& log_probs_;
  int64_t sample_, frames_, states_;
  const int64_t* labels_;
  CtcRows skips_;  // 0 for the states that a path may skip to.
};

void for_each_ctc_sample(const CtcProblem& p, FunctionRef<void(int64_t)> body) {
  const int64_t count = std::ssize(p.targets.samples);
  const int64_t cells = p.log_probs.shape()[0] * (std::ssize(p.targets.labels) / count);
  parallel_for(count, grain_for(16 * cells), [&](int64_t begin, int64_t end) {
    for (int64_t sample = begin; sample < end; ++sample) body(sample);
  });
}

void ctc_losses_by_states(const CtcProblem& p, const Tensor& losses) {
  auto* out = losses.output_data<double>();
  for_each_ctc_sample(p, [&](int64_t sample) { out[sample] = CtcLattice(p, sample).loss(); });
}

void ctc_slopes_by_states(const CtcProblem& p, const Tensor& slopes) {
  void* out = slopes.output_bytes();
  for_each_ctc_sample(p, [&](int64_t sample) { CtcLattice(p, sample).write_slopes(slopes, out); });
}

}  // namespace

extern const CtcMethod kCtcByStates{"states", nullptr, ctc_losses_by_states, ctc_slopes_by_states};

}  // namespace reel::detail::cpu
