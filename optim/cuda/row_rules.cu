// The rules whose state is shared along a row. One launch covers the rows, or the blocks, of all
// updates in a pass.

#include <reel/optim/cuda/kernels.h>
#include <reel/optim/cuda/sweep.h>
#include <reel/optim/internal/slot_codes.h>

namespace reel::detail::gpu {
namespace {

// The items of each update in turn.
class RowItems {
 public:
  struct Item {
    int64_t index;   // Of its update.
    int64_t number;  // Among that one's.
  };
  struct Finder {
    __device__ Item operator[](int64_t item) const {
      const int64_t index = owner_of(item, starts, updates);
      return {index, item - starts[index]};
    }

    const int64_t* starts;
    int64_t updates;
  };

  RowItems(const GpuPass& pass, int64_t (*items_in_a_row)(int64_t width)) {
    for (const Update& update : pass.updates)
      starts_.push_back(starts_.back() + rows_visited(update) * items_in_a_row(update.width));
    there_ = upload_table<int64_t>(starts_, pass.updates.front().device);
  }

  int64_t count() const { return starts_.back(); }
  Finder finder() const { return {input<int64_t>(there_), std::ssize(starts_) - 1}; }

 private:
  ScratchVector<int64_t> starts_{0};
  Tensor there_;
};

// A warp takes a row. Wider teams would make its sum depend on the other tables in the pass.
template <class T>
void update_rowwise(const GpuPass& pass, T epsilon) {
  const RowItems rows(pass, [](int64_t /*width*/) -> int64_t { return 1; });
  const RowItems::Finder finder = rows.finder();
  const Update* table = pass.table;
  const Purpose purpose(pass);
  for_each_team(pass.updates.front().device, rows.count(), length_for_terms(kWarp),
                [=] __device__(int64_t item, Team team) {
                  if (purpose.is_halted()) return;
                  const RowItems::Item row = finder[item];
                  const Update& update = table[row.index];
                  const Piece start = piece_in_row(update, {row.number, 0, 1});
                  if (purpose.leaves_out(update) || start.count == 0) return;
                  const VectorStages<Number<T>> stages(update.stages);
                  const auto piece_of = [&](int64_t pack) {
                    return piece_in_row(
                        update, {row.number, pack * kPack, pack_size(pack * kPack, update.width)});
                  };
                  const int64_t packs = ceil_div(update.width, kPack);
                  T* const slot = static_cast<T*>(update.slots[0]) + start.offset / update.width;
                  const T before = *slot;
                  const T squares = team.sum(packs, [&](int64_t pack) {
                    const Piece piece = piece_of(pack);
                    T sum = 0;
                    Operands<T, 0>(update, piece)
                        .for_each_lane(stages, [&](int lane, Number<T>& /*p*/, const Number<T>& g,
                                                   Number<T>* /*slots*/) {
                          if (lane < piece.count) sum += g.value * g.value;
                        });
                    return sum;
                  });
                  const T s = before + squares / static_cast<T>(update.width);
                  const Number<T> rate = static_cast<T>(update.step.lr) / (std::sqrt(s) + epsilon);
                  team.share(packs, [&](int64_t pack) {
                    const Piece piece = piece_of(pack);
                    Operands<T, 0> operands(update, piece);
                    operands.for_each_lane(stages,
                                           [&](int /*lane*/, Number<T>& p, const Number<T>& g,
                                               Number<T>* /*slots*/) { p = p - rate * g; });
                    if (!purpose.is_trial()) return operands.write(update, piece);
                    purpose.report(operands.outcome(update, piece), row.index);
                  });
                  if (team.rank != 0) return;
                  if (purpose.is_trial())
                    return purpose.report(outcome_of<T>(before, s, INFINITY), row.index);
                  *slot = s;
                });
}

// A thread takes a block, since its codes depend on its largest number.
template <class T>
void update_coded(const GpuPass& pass, const optim::AdamW::Constants* constants) {
  const RowItems blocks(pass, blocks_in_a_row);
  const RowItems::Finder finder = blocks.finder();
  const Update* table = pass.table;
  const Purpose purpose(pass);
  for_each(pass.updates.front().device, blocks.count(), [=] __device__(int64_t item) {
    if (purpose.is_halted()) return;
    const RowItems::Item block = finder[item];
    const Update& update = table[block.index];
    const int64_t in_a_row = blocks_in_a_row(update.width);
    const int64_t row = block.number / in_a_row;
    const int64_t column = block.number % in_a_row * kCodeBlock;
    const int count =
        update.width - column < kCodeBlock ? static_cast<int>(update.width - column) : kCodeBlock;
    const Piece start = piece_in_row(update, {row, column, count});
    if (purpose.leaves_out(update) || start.count == 0) return;
    const auto codes = [&](int slot) {
      return static_cast<uint8_t*>(update.slots[slot]) + start.offset;
    };
    const auto exponent = [&](int slot) -> uint8_t& {
      const int64_t first = start.offset / update.width * in_a_row;
      return static_cast<uint8_t*>(update.slots[2 + slot])[first + column / kCodeBlock];
    };
    const VectorStages<Number<T>> stages(update.stages);
    std::array<T, kCodeBlock> first_moments;
    std::array<T, kCodeBlock> second_moments;
    for (int done = 0; done < count; done += kPack) {
      const Piece piece = piece_in_row(update, {row, column + done, pack_size(done, count)});
      Operands<T, 0> operands(update, piece);
      operands.for_each_lane(
          stages, [&](int lane, Number<T>& p, const Number<T>& g, Number<T>* slots) {
            if (lane >= piece.count) return;
            const int i = done + lane;
            slots[0] = static_cast<T>(SlotCode<true>::decode(codes(0)[i], exponent(0)));
            slots[1] = static_cast<T>(SlotCode<false>::decode(codes(1)[i], exponent(1)));
            const std::array<T, 2> before{slots[0].value, slots[1].value};
            optim::AdamW::update(p, g, slots, constants[block.index]);
            first_moments[i] = slots[0].value;
            second_moments[i] = slots[1].value;
            for (int k = 0; purpose.is_trial() && k < 2; ++k)
              purpose.report(outcome_of<T>(before[k], slots[k].value, kLargestCoded), block.index);
          });
      if (purpose.is_trial()) {
        purpose.report(operands.outcome(update, piece), block.index);
      } else {
        operands.write(update, piece);
      }
    }
    if (purpose.is_trial()) return;
    SlotCode<true>::encode(first_moments.data(), count, code_key(update), codes(0), exponent(0));
    SlotCode<false>::encode(second_moments.data(), count, code_key(update), codes(1), exponent(1));
  });
}

}  // namespace

void run_rowwise_adagrad(const GpuPass& pass, double epsilon) {
  if (pass.is_rehearsal) return;
  visit_real(pass.updates.front().step.dtype,
             [&]<class T>() { update_rowwise(pass, static_cast<T>(epsilon)); });
}

void run_coded_adam(const GpuPass& pass, const optim::AdamW& rule) {
  if (pass.is_rehearsal) return;
  ScratchVector<optim::AdamW::Constants> constants;
  for (const Update& update : pass.updates) constants.push_back(rule.constants(update.step));
  const Tensor table =
      upload_table<optim::AdamW::Constants>(constants, pass.updates.front().device);
  visit_real(pass.updates.front().step.dtype,
             [&]<class T>() { update_coded<T>(pass, input<optim::AdamW::Constants>(table)); });
}

}  // namespace reel::detail::gpu
