#include <reel/ops/internal/recording.h>

#include <algorithm>
#include <atomic>

#include <reel/autograd/op.h>
#include <reel/ops/internal/composite.h>
#include <reel/ops/internal/range.h>
#include <reel/tensor/internal/numbers.h>

namespace reel::detail {
namespace {

// Never 0. All threads share them, so that a symbol from another thread is known as a stray one.
uint32_t next_serial() {
  static constinit std::atomic<uint32_t> count = 0;
  return 2 * count.fetch_add(1, std::memory_order_relaxed) + 1;
}

[[noreturn]] void fail_stray_symbol() {
  fail(
      "fuse: a value from inside a formula was used outside that call; return it as a result, or "
      "pass it as an argument");
}

}  // namespace

constinit thread_local Recording* Recording::innermost_ = nullptr;

Recording::Recording(const char* name, DType of_numbers)
    : name_(name), of_numbers_(of_numbers), serial_(next_serial()), tracks_(is_recording()) {
  constexpr size_t kUsualInstructions = 32;
  constexpr size_t kUsualInputs = 8;
  program_.instructions.reserve(kUsualInstructions);
  program_.facts.reserve(kUsualInstructions);
  program_.readings.reserve(kUsualInputs);
  program_.shapes.reserve(4);
  program_.shapes.emplace_back();
  inputs_.reserve(kUsualInputs);
  versions_.reserve(kUsualInputs);
}

Recording& Recording::current() {
  if (innermost_ == nullptr) fail_stray_symbol();
  return *innermost_;
}

Symbol Recording::input(const Variable& x) {
  require_dense(name_, x, inputs_.size());
  for (const Reading& known : program_.readings) {
    if (&Access::impl(inputs_[known.input]) == &Access::impl(x)) return symbol_at(known.place);
  }
  if (!is_floating(x.dtype()) && x.dtype() != DType::boolean) {
    fail("{}: got {} values of shape {}; it takes floats and masks, so cast or compare them first",
         name_, x.dtype(), x.shape());
  }
  inputs_.push_back(x);
  versions_.push_back(x.value().version());
  return add_reading({.input = static_cast<uint16_t>(inputs_.size() - 1)},
                     {x.dtype(), tracks_ && !x.stop_gradient(), index_of(x.shape())});
}

Symbol Recording::placeholder(DType dtype) { return add_reading({}, {dtype, false, 0}); }

Reading Recording::reading_of(const char* op, Symbol whole) {
  const auto found = std::ranges::find(program_.readings, place_of(whole), &Reading::place);
  if (found == program_.readings.end() || !found->is_whole()) {
    fail("{}: inside a fused formula it takes a whole input; nothing that is computed or cut", op);
  }
  return *found;
}

Symbol Recording::reshaped(const char* op, Symbol whole, const Shape& shape) {
  if (shape == shape_of(whole)) return whole;
  return input(reshape(inputs_[reading_of(op, whole).input], shape));
}

Symbols Recording::pieces(const char* op, Symbol whole, int64_t count, int axis) {
  Reading reading = reading_of(op, whole);
  ValueFacts facts = program_.facts[reading.place];
  facts.is_tracked &= is_recording();
  Shape shape = program_.shape_at(reading.place);
  axis = shape.index_of(axis, op);
  const int64_t total = shape[axis];
  const int64_t size = chunk_size(total, count);
  if (total > 0) count = (total - 1) / size + 1;

  count = std::min<int64_t>(count, kMostInstructions);  // That many are refused on the way.
  reading.pieces = static_cast<uint8_t>(count);
  reading.axis = static_cast<int16_t>(axis);
  Symbols symbols;
  symbols.reserve(count);
  for (int64_t i = 0; i < count; ++i, ++reading.piece, reading.begin += size) {
    if (i == 0 || i + 1 == count) {
      shape[axis] = std::min(size, total - reading.begin);
      facts.shape = index_of(shape);
    }
    symbols.push_back(add_reading(reading, facts));
  }
  return symbols;
}

Place Recording::place_of(Symbol x) {
  if (x.recording_ == 0) return place_of_number(x.number_);
  if (x.recording_ != serial_ || x.place_ >= program_.facts.size()) fail_stray_symbol();
  return x.place_;
}

Place Recording::place_of_number(double number) {
  const Instruction wanted = Instruction::of_number(number);
  const auto found = std::ranges::find_if(program_.instructions, [&](const Instruction& each) {
    return each.operation == Operation::number && each.operands == wanted.operands;
  });
  if (found != program_.instructions.end()) return found - program_.instructions.begin();
  if (is_beyond_f32(number)) program_.computed = DType::f64;
  return add(wanted, {of_numbers_, false, 0}).place_;
}

DType Recording::dtype_of_both(const char* op, Symbol a, Symbol b) {
  if (a.recording_ == 0) return b.recording_ == 0 ? of_numbers_ : dtype_of(b);
  const DType first = dtype_of(a);
  if (b.recording_ == 0 || dtype_of(b) == first) return first;
  if (autocast_mixes(first, dtype_of(b))) return common_dtype(first, dtype_of(b));
  fail_dtypes(op, stand_in(a), stand_in(b));
}

Tensor Recording::stand_in(Symbol x) {
  return Tensor::empty({}, dtype_of(x), Device::cpu()).expand(shape_of(x));
}

Symbol Recording::note(const char* op, Operation operation, DType dtype, Symbol a, Symbol b) {
  const Place left = place_of(a);
  const Place right = place_of(b);
  const ValueFacts x = program_.facts[left];
  const ValueFacts y = program_.facts[right];
  const bool has_derivative =
      is_floating(dtype) && operation != Operation::detach && operation != Operation::floor_divide;
  return add_op(Instruction::of(operation, left, right),
                {dtype, has_derivative && (x.is_tracked || y.is_tracked),
                 shape_of_both(op, x.shape, y.shape)});
}

Symbol Recording::note_choice(const char* op, DType dtype, Symbol mask, Symbol yes, Symbol no) {
  const std::array places{place_of(mask), place_of(yes), place_of(no), place_of(mask)};
  ValueFacts facts{dtype, false, 0};
  for (const Place place : places) {
    facts.is_tracked |= program_.facts[place].is_tracked;
    facts.shape = shape_of_both(op, facts.shape, program_.facts[place].shape);
  }
  return add_op({Operation::choose, places}, facts);
}

ScratchVector<Place> Recording::finish(std::span<const Symbol> results) {
  if (inputs_.empty()) fail("{}: the formula has no Variable or Tensor as input", name_);
  if (results.size() > kMostInstructions)
    fail("{}: the formula has {} results; the most is {}", name_, results.size(),
         kMostInstructions);
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (inputs_[i].value().version() == versions_[i]) continue;
    fail("{}: the formula wrote to a variable of shape {} that it reads; write after the call",
         name_, inputs_[i].shape());
  }
  ScratchVector<Place> places(results.size());
  std::ranges::transform(results, places.begin(), [&](Symbol x) { return place_of(x); });
  if (program_.computed == DType::f64) round_what_is_not_f64(places);
  return places;
}

// A program has one float type. Where that is f64, its other ops still have f32's range and digits.
void Recording::round_what_is_not_f64(std::span<Place> results) {
  const Program given = std::exchange(program_.instructions, {});
  const ScratchVector<ValueFacts> facts = std::exchange(program_.facts, {});
  ScratchVector<Place> moved(given.size());
  for (size_t i = 0; i < given.size(); ++i) {
    Instruction instruction = given[i];
    const bool is_rounded = is_floating(facts[i].dtype) && facts[i].dtype != DType::f64 &&
                            (instruction.operation >= Operation::first_formula ||
                             instruction.operation == Operation::floor_divide);
    for (Place& operand :
         std::span(instruction.operands).first(instruction.has_operands() ? 4 : 0)) {
      const Instruction& source = given[operand];
      const bool is_f32_number =
          is_rounded && source.operation == Operation::number && !is_beyond_f32(source.number());
      operand =
          is_f32_number ? place_of_number(static_cast<float>(source.number())) : moved[operand];
    }
    moved[i] = add(instruction, facts[i]).place_;
    if (is_rounded)
      moved[i] = add(Instruction::of(Operation::round_to_f32, moved[i], moved[i]), facts[i]).place_;
  }
  for (Reading& reading : program_.readings) reading.place = moved[reading.place];
  for (Place& result : results) result = moved[result];
}

// A formula may have a NoGrad scope of its own.
Symbol Recording::add_op(const Instruction& instruction, ValueFacts facts) {
  const Symbol result = add(instruction, facts);
  return facts.is_tracked && !is_recording() ? result.detach() : result;
}

Symbol Recording::add_reading(Reading reading, ValueFacts facts) {
  const Symbol symbol = add(Instruction::of_read(program_.readings.size()), facts);
  reading.place = symbol.place_;
  program_.readings.push_back(reading);
  return symbol;
}

Symbol Recording::add(const Instruction& instruction, ValueFacts facts) {
  const size_t place = program_.instructions.size();
  if (place == kMostInstructions) {
    fail("{}: the formula has more than {} operations, inputs and different numbers; split it",
         name_, kMostInstructions);
  }
  if (facts.dtype == DType::f64) program_.computed = DType::f64;
  program_.instructions.push_back(instruction);
  program_.facts.push_back(facts);
  return symbol_at(place);
}

Symbol Recording::symbol_at(size_t place) const {
  Symbol symbol;
  symbol.recording_ = serial_;
  symbol.place_ = static_cast<Place>(place);
  return symbol;
}

uint16_t Recording::index_of(const Shape& shape) {
  const auto found = std::ranges::find(program_.shapes, shape);
  const auto index = static_cast<uint16_t>(found - program_.shapes.begin());
  if (found == program_.shapes.end()) program_.shapes.push_back(shape);
  return index;
}

uint16_t Recording::shape_of_both(const char* op, uint16_t a, uint16_t b) {
  if (a == b || b == 0) return a;
  return a == 0 ? b : index_of(broadcast(program_.shapes[a], program_.shapes[b], op));
}

}  // namespace reel::detail
