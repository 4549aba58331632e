#pragma once

#include <reel/backend/cuda/number.h>
#include <reel/backend/internal/squares.h>
#include <reel/backend/internal/visit.h>
#include <reel/backend/vector_loops.h>
#include <reel/optim/cuda/chunks.h>
#include <reel/optim/internal/rounding.h>
#include <reel/optim/internal/trial.h>
#include <reel/optim/internal/verdict.h>
#include <reel/optim/vector_stages.h>
#include <reel/tensor/cuda/views.h>

// The one kernel that runs every rule. A rule comes as a *source*, with `kSlots`, `kHasNormTerms`
// and `for_update(index, update)`. That returns something with `update(p, g, slots)` and
// `norm_terms(p, g, slots)`.
namespace reel::detail::gpu {

/// A block's part of a pass.
class Chunk {
 public:
  /// What a kernel needs of a `GpuPass`.
  struct List {
    explicit List(const GpuPass& pass)
        : table(pass.table),
          starts(pass.starts_there),
          updates(std::ssize(pass.updates)),
          first(pass.starts.front()),
          count(pass.starts.back() - first) {}

    const Update* table;
    const int64_t* starts;
    int64_t updates, first, count;
  };

  __device__ Chunk(const List& list, int64_t item)
      : number(list.first + item),
        index(owner_of(number, list.starts, list.updates)),
        update(list.table[index]),
        first_pack_((number - list.starts[index]) * kPacksInAChunk) {}

  /// Calls `body(piece)` for this thread's share.
  template <class Body>
  __device__ void share(const Team& team, const Body& body) const {
    const int64_t left = packs_in(update) - first_pack_;
    team.share(left < kPacksInAChunk ? left : kPacksInAChunk, [&](int64_t i) {
      const Piece piece = piece_at(update, first_pack_ + i);
      if (piece.count > 0) body(piece);
    });
  }

  const int64_t number, index;
  const Update update;  ///< A copy, which the kernel's stores cannot change.

 private:
  int64_t first_pack_;
};

template <class Body>
void for_each_chunk(const GpuPass& pass, const Body& body) {
  int64_t most = 0;
  for (const Update& update : pass.updates) most = std::max(most, packs_in(update));
  for_each_team(pass.updates.front().device, Chunk::List(pass).count, length_for_terms(most), body);
}

__device__ inline Squares total_of(const Team& team, const Squares& own) {
  return team.reduce(own, [](const Squares& a, const Squares& b) { return a + b; });
}

template <class T>
__device__ Pack<T> gradient_at(const Update& update, const Piece& piece) {
  if (piece.gradient == Piece::kZero) return {};
  return load_floats<T>(update.gradient_dtype, update.gradient, piece.gradient, piece.count);
}

/// With the master copy, which takes in what others wrote to an f16 or bf16 one.
template <class T>
__device__ Pack<T> parameter_at(const Update& update, const Piece& piece) {
  if (update.parameter == nullptr)
    return load_floats<T>(update.half_dtype, update.half, piece.offset, piece.count);
  const Pack<T> p = load(static_cast<const T*>(update.parameter) + piece.offset, piece.count);
  if constexpr (std::is_same_v<T, float>) {
    if (update.half == nullptr) return p;
    const auto current = [&](float master, uint16_t half) {
      return narrow(update.half_dtype, master) == half ? master : widen(update.half_dtype, half);
    };
    return each(current, p,
                load(static_cast<const uint16_t*>(update.half) + piece.offset, piece.count));
  } else {
    return p;
  }
}

/// What a kernel needs of a `GpuPass` to tell whether it is to update, to try out, or to do
/// neither.
class Purpose {
 public:
  explicit Purpose(const GpuPass& pass)
      : halt_(pass.halt), is_wary_(pass.is_wary), trial_(pass.trial), first_(pass.first) {}

  __device__ bool is_halted() const { return halt_ != nullptr && *halt_ != 0; }
  __device__ bool is_trial() const { return trial_ != nullptr; }
  __device__ bool leaves_out(const Update& update) const {
    return is_trial() && !is_risky(update) && (is_wary_ == nullptr || *is_wary_ == 0);
  }
  __device__ void report(Outcome outcome, int64_t index) const {
    if (outcome == Outcome::large) atomicOr(&trial_->has_large_values, 1);
    if (outcome == Outcome::not_finite)
      atomicMin(&trial_->bad_update, first_ + static_cast<int>(index));
  }

 private:
  const int *halt_, *is_wary_;
  Findings* trial_;
  int first_;
};

/// The arrays of an update at one piece, in registers.
template <class T, int Slots>
struct Operands {
  __device__ Operands(const Update& update, const Piece& piece)
      : p(parameter_at<T>(update, piece)), g(gradient_at<T>(update, piece)) {
    simd::unroll<Slots>([&](int i) {
      if (update.slots[i] != nullptr)
        slots[i] = load(static_cast<const T*>(update.slots[i]) + piece.offset, piece.count);
    });
  }

  /// Calls `body(lane, p, g, slots)` for each element, with g through the stages.
  template <class Body>
  __device__ void for_each_lane(const VectorStages<Number<T>>& stages, const Body& body) {
    simd::unroll<kPack>([&](int lane) {
      Number<T> parameter = p[lane];
      std::array<Number<T>, kMaxSlots> state;
      simd::unroll<Slots>([&](int i) { state[i] = slots[i][lane]; });
      body(lane, parameter, stages.apply(g[lane], parameter), state.data());
      p[lane] = parameter.value;
      simd::unroll<Slots>([&](int i) { slots[i][lane] = state[i].value; });
    });
  }

  __device__ void write(const Update& update, const Piece& piece) const {
    simd::unroll<Slots>([&](int i) {
      if (update.slots[i] != nullptr)
        store(static_cast<T*>(update.slots[i]) + piece.offset, piece.count, slots[i]);
    });
    if (update.parameter == nullptr) {
      const uint32_t first = position_of(update, piece.offset);
      const auto round = [&](T x, int lane) {
        return rounded_by_chance(static_cast<float>(x), update.dither.key, first + lane);
      };
      return store(static_cast<uint16_t*>(update.half) + piece.offset, piece.count,
                   each(round, p, places_in_a_pack()));
    }
    store(static_cast<T*>(update.parameter) + piece.offset, piece.count, p);
    if (update.half != nullptr)
      store_floats(update.half_dtype, update.half, piece.offset, piece.count, p);
  }

  /// The worst that `write` would do.
  __device__ Outcome outcome(const Update& update, const Piece& piece) const {
    Outcome worst = Outcome::usual;
    const auto judge = [&](const Pack<T>& before, const Pack<T>& after, T limit) {
      simd::unroll<kPack>([&](int lane) {
        const Outcome own = outcome_of(before[lane], after[lane], limit);
        if (lane < piece.count && own > worst) worst = own;
      });
    };
    judge(parameter_at<T>(update, piece), p, overflow_limit<T>(update));
    simd::unroll<Slots>([&](int i) {
      if (update.slots[i] != nullptr)
        judge(load(static_cast<const T*>(update.slots[i]) + piece.offset, piece.count), slots[i],
              INFINITY);
    });
    return worst;
  }

  Pack<T> p, g;
  std::array<Pack<T>, kMaxSlots> slots = {};
};

template <class T, class Source>
void update_chunks(const GpuPass& pass, const Source& source) {
  const Chunk::List list(pass);
  const Purpose purpose(pass);
  for_each_chunk(pass, [=] __device__(int64_t item, Team team) {
    if (purpose.is_halted()) return;
    const Chunk chunk(list, item);
    if (purpose.leaves_out(chunk.update)) return;
    const auto rule = source.for_update(chunk.index, chunk.update);
    const VectorStages<Number<T>> stages(chunk.update.stages);
    chunk.share(team, [&](const Piece& piece) {
      Operands<T, Source::kSlots> operands(chunk.update, piece);
      operands.for_each_lane(stages, [&](int /*lane*/, Number<T>& p, const Number<T>& g,
                                         Number<T>* slots) { rule.update(p, g, slots); });
      if (!purpose.is_trial()) return operands.write(chunk.update, piece);
      purpose.report(operands.outcome(chunk.update, piece), chunk.index);
    });
  });
}

template <class T, class Source>
void measure_chunks(const GpuPass& pass, const Source& source) {
  const Chunk::List list(pass);
  auto* out = static_cast<Squares*>(pass.squares);
  for_each_chunk(pass, [=] __device__(int64_t item, Team team) {
    const Chunk chunk(list, item);
    const auto rule = source.for_update(chunk.index, chunk.update);
    const VectorStages<Number<T>> stages(chunk.update.stages);
    std::array<Squares, 2> sums{};
    chunk.share(team, [&](const Piece& piece) {
      Operands<T, Source::kSlots> operands(chunk.update, piece);
      operands.for_each_lane(
          stages, [&](int lane, Number<T>& p, const Number<T>& g, Number<T>* slots) {
            if (lane >= piece.count) return;
            const std::array<Number<T>, 2> terms = rule.norm_terms(p, g, slots);
            sums = {sums[0] + Squares::of(terms[0].value), sums[1] + Squares::of(terms[1].value)};
          });
    });
    sums = {total_of(team, sums[0]), total_of(team, sums[1])};
    if (team.rank != 0) return;
    out[2 * chunk.number] = sums[0];
    out[2 * chunk.number + 1] = sums[1];
  });
}

template <class Source>
void sweep(const GpuPass& pass, const Source& source) {
  visit_real(pass.updates.front().step.dtype, [&]<class T>() {
    if constexpr (Source::kHasNormTerms) {
      if (pass.squares != nullptr) return measure_chunks<T>(pass, source);
    }
    update_chunks<T>(pass, source);
  });
}

}  // namespace reel::detail::gpu
