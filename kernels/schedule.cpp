#include <reel/kernels/schedule.h>

#include <algorithm>

namespace reel::detail {
namespace {

struct ValueUse {
  Place last_reader = 0;  // None can be the first instruction.
  Place held_in = 0;
  bool is_result = false;

  bool is_needed() const { return last_reader != 0 || is_result; }
};

// The one that was freed last is taken first, since it is in the cache.
class Registers {
 public:
  explicit Registers(size_t most) : free_(static_cast<int64_t>(most)) {}

  Place take() { return free_count_ > 0 ? free_.data()[--free_count_] : count_++; }
  void release(Place place) { free_.data()[free_count_++] = place; }
  int count() const { return count_; }

 private:
  ScratchArray<Place> free_;
  int free_count_ = 0;
  Place count_ = 0;
};

}  // namespace

Schedule::Schedule(std::span<const Instruction> program, std::span<const Place> results) {
  ScratchVector<ValueUse> uses(program.size());
  for (const Place result : results) uses[result].is_result = true;
  for (auto place = static_cast<Place>(program.size()); place-- > 0;) {
    if (!uses[place].is_needed() || !program[place].has_operands()) continue;
    for (const Place operand : program[place].operands)
      uses[operand].last_reader = std::max(uses[operand].last_reader, place);
  }

  steps.reserve(program.size() + results.size());
  reads.reserve(program.size());
  Registers file(program.size() + 1);
  for (size_t place = 0; place < program.size(); ++place) {
    ValueUse& own = uses[place];
    if (!own.is_needed()) continue;
    Instruction step = program[place];
    if (step.has_operands()) {
      for (Place& operand : step.operands) {
        ValueUse& use = uses[operand];
        operand = use.held_in;
        if (use.last_reader != place) continue;
        use.last_reader = 0;
        file.release(use.held_in);
      }
    } else if (step.operation == Operation::read) {
      reads.push_back(step.array());
      step = Instruction::of_read(reads.size() - 1);
    }
    step.result = own.held_in = file.take();
    steps.push_back(step);

    for (size_t i = 0; own.is_result && i < results.size(); ++i) {
      if (results[i] != place) continue;
      if (!steps.back().has_operands() || steps.back().write != Instruction::kUnwritten) {
        steps.push_back(Instruction::of(Operation::widen, own.held_in, own.held_in));
        steps.back().result = own.held_in;
      }
      steps.back().write = static_cast<uint16_t>(i);
    }
    if (own.last_reader == 0) file.release(own.held_in);
  }
  registers = file.count();
}

}  // namespace reel::detail
