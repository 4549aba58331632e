// A team walks the frames of one sample, and shares out its states. Then the first state of each
// label adds up the shares of all that have it, so there are no atomics.

#include <reel/backend/cuda/number.h>
#include <reel/kernels/ctc.h>
#include <reel/kernels/formulas/ctc.h>
#include <reel/tensor/cuda/views.h>

namespace reel::detail::gpu {
namespace {

using CtcSample = CtcTargets::Sample;

// f32 or f64 [frames, samples, classes].
struct CtcFrames {
  explicit CtcFrames(const Tensor& x)
      : first(const_cast<void*>(x.raw_data())),
        is_f64(x.dtype() == DType::f64),
        strides{x.strides()[0], x.strides()[1], x.strides()[2]} {}

  template <class T>
  __device__ T& at(int64_t frame, int64_t sample, int64_t label) const {
    return static_cast<T*>(first)[frame * strides[0] + sample * strides[1] + label * strides[2]];
  }

  void* first;
  bool is_f64;
  std::array<int64_t, 3> strides;
};

// A row has a log for each state of each sample.
struct CtcPaths {
  __device__ double log_prob(int64_t frame, int64_t n, int64_t state) const {
    const int64_t label = labels[samples[n].first + state];
    return log_probs.is_f64 ? log_probs.at<double>(frame, n, label)
                            : log_probs.at<float>(frame, n, label);
  }

  __device__ double* row(int64_t i, int64_t n) const { return logs + i * width + samples[n].first; }

  // The sum of a state with the two next to it on one side.
  __device__ double step(const double* from, int64_t n, int64_t state, int64_t side) const {
    const CtcSample sample = samples[n];
    const auto is_within = [&](int64_t s) { return s >= 0 && s < sample.states; };
    const int64_t far = state + 2 * side;
    const bool skips = is_within(far) && may_skip_to(labels + sample.first, side < 0 ? state : far);
    return log_of_total<Number<double>>(from[state],
                                        is_within(state + side) ? from[state + side] : -INFINITY,
                                        skips ? from[far] : -INFINITY)
        .value;
  }

  __device__ void start_at(int64_t state, double* to, int64_t n, Team team) const {
    team.share(samples[n].states, [&](int64_t s) { to[s] = s == state ? 0 : -INFINITY; });
    __syncthreads();
  }

  // The log of the target's probability. The paths that end with frame i go to row i + 1, modulo
  // `count`.
  __device__ double walk_forward(int64_t n, int64_t count, Team team) const {
    const CtcSample sample = samples[n];
    start_at(0, row(0, n), n, team);
    for (int64_t frame = 0; frame < sample.frames; ++frame) {
      const double* before = row(frame % count, n);
      double* next = row((frame + 1) % count, n);
      team.share(sample.states,
                 [&](int64_t s) { next[s] = step(before, n, s, -1) + log_prob(frame, n, s); });
      __syncthreads();
    }
    return step(row(sample.frames % count, n), n, sample.states - 1, -1);
  }

  CtcFrames log_probs;
  const CtcSample* samples;
  const int64_t* labels;
  double* logs;
  int64_t width;
};

// It holds the memory that the paths point to.
struct CtcWork {
  CtcWork(const CtcProblem& p, int64_t rows)
      : device(p.log_probs.device()),
        samples(upload_table<CtcSample>(p.targets.samples, device)),
        labels(upload_table<int64_t>(p.targets.labels, device)),
        logs(Tensor::empty({rows, std::ssize(p.targets.labels)}, DType::f64, device)),
        paths{CtcFrames(p.log_probs), input<CtcSample>(samples), input<int64_t>(labels),
              output<double>(logs), logs.shape()[1]},
        // A team that is wider than a warp has its block to itself, and so may meet at barriers.
        team_length(length_for_terms(std::max<int64_t>(
            std::ranges::max(p.targets.samples, {}, &CtcSample::states).states, kWarp + 1))) {}

  Device device;
  Tensor samples, labels, logs;
  CtcPaths paths;
  int64_t team_length;
};

void ctc_losses_by_teams(const CtcProblem& p, const Tensor& losses) {
  const CtcWork work(p, 2);
  const CtcPaths paths = work.paths;
  auto* out = output<double>(losses);
  for_each_team(work.device, losses.numel(), work.team_length,
                [=] __device__(int64_t n, Team team) {
                  const double total = paths.walk_forward(n, 2, team);
                  if (team.rank == 0) out[n] = -total;
                });
}

// The states of one sample that have one label.
struct LabelChain {
  int64_t sample;
  int64_t next;  // Or -1.
  bool is_first;
};

Tensor upload_chains(const CtcProblem& p) {
  ScratchVector<LabelChain> chains;
  ScratchVector<int64_t> latest(p.log_probs.shape()[2], -1);
  for (int64_t n = 0; n < std::ssize(p.targets.samples); ++n) {
    const CtcSample& sample = p.targets.samples[n];
    for (int64_t s = sample.first; s < sample.first + sample.states; ++s) {
      const int64_t before = std::exchange(latest[p.targets.labels[s]], s);
      if (before >= sample.first) chains[before].next = s;
      chains.push_back({n, -1, before < sample.first});
    }
  }
  return upload_table<LabelChain>(chains, p.log_probs.device());
}

void ctc_slopes_by_teams(const CtcProblem& p, const Tensor& slopes) {
  // Rows 1 to `frames` end as the shares, and two more hold the paths that leave a frame.
  const int64_t frames = slopes.shape()[0];
  const CtcWork work(p, frames + 3);
  const CtcPaths paths = work.paths;
  for_each_team(work.device, slopes.shape()[1], work.team_length,
                [=] __device__(int64_t n, Team team) {
                  const CtcSample sample = paths.samples[n];
                  const double total = paths.walk_forward(n, frames + 1, team);
                  const auto leaving = [&](int64_t i) { return paths.row(frames + 1 + i % 2, n); };
                  paths.start_at(sample.states - 1, leaving(sample.frames), n, team);
                  for (int64_t frame = sample.frames - 1; frame >= 0; --frame) {
                    double* shares = paths.row(frame + 1, n);
                    team.share(sample.states, [&](int64_t s) {
                      const double rest = paths.step(leaving(frame + 1), n, s, 1);
                      shares[s] = std::exp(shares[s] + rest - total);
                      leaving(frame)[s] = rest + paths.log_prob(frame, n, s);
                    });
                    __syncthreads();
                  }
                });

  const Tensor uploaded = upload_chains(p);
  const auto* chains = input<LabelChain>(uploaded);
  const CtcFrames out(slopes);
  for_each(work.device, frames * paths.width, [=] __device__(int64_t i) {
    const int64_t frame = i / paths.width;
    const int64_t state = i - frame * paths.width;
    const int64_t n = chains[state].sample;
    if (!chains[state].is_first || frame >= paths.samples[n].frames) return;
    double slope = 0;
    for (int64_t s = state; s >= 0; s = chains[s].next)
      slope -= paths.logs[(frame + 1) * paths.width + s];
    if (out.is_f64) {
      out.at<double>(frame, n, paths.labels[state]) = slope;
    } else {
      out.at<float>(frame, n, paths.labels[state]) = static_cast<float>(slope);
    }
  });
}

}  // namespace

extern const CtcMethod kCtcByTeams{"teams", nullptr, ctc_losses_by_teams, ctc_slopes_by_teams};

}  // namespace reel::detail::gpu
