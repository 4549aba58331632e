#pragma once

#include <optional>

#include <reel/base/scoped_value.h>
#include <reel/kernels/schedule.h>
#include <reel/ops/symbol.h>

namespace reel::detail {

/// What is known of a program's value.
struct ValueFacts {
  DType dtype;
  bool is_tracked;  ///< Whether a gradient can flow through it.
  uint16_t shape;   ///< Among the `shapes`.
};

/// An array that a program reads: one of its inputs, or one of the pieces of a `chunk` of that.
struct Reading {
  int64_t offset_in(const Tensor& whole) const {
    return begin == 0 ? 0 : begin * whole.strides()[axis];
  }
  bool is_whole() const { return axis < 0; }

  uint16_t input;
  Place place = 0;
  uint8_t piece = 0, pieces = 1;  ///< Those of one cut follow each other.
  int16_t axis = -1;
  int64_t begin = 0;
};

/// A program with all that its ops would have known.
struct RecordedProgram {
  const Shape& shape_at(Place place) const { return shapes[facts[place].shape]; }

  Program instructions;
  ScratchVector<ValueFacts> facts;  ///< For each instruction.
  ScratchVector<Shape> shapes;      ///< All differ.
  ScratchVector<Reading> readings;
  DType computed = DType::f32;  ///< It is f64 if a value is, or if a number needs that.
};

/// While it lives, it lists what this thread does to symbols. It starts with nothing each time, so
/// no number in it can be stale.
class Recording {
 public:
  /// Its errors have that name. What is made of plain numbers alone gets the dtype `of_numbers`.
  explicit Recording(const char* name, DType of_numbers = DType::f32);

  /// Throws if there is none.
  static Recording& current();

  RecordedProgram& program() { return program_; }
  std::span<const Variable> inputs() const { return inputs_; }

  Symbol input(const Variable& x);
  /// The next array that the program reads, for one that has no variables.
  Symbol placeholder(DType dtype);
  /// These two cut or rearrange an input, and throw for any other value.
  Symbols pieces(const char* op, Symbol whole, int64_t count, int axis);
  Symbol reshaped(const char* op, Symbol whole, const Shape& shape);

  /// Empty unless it is a plain number.
  static std::optional<double> number_in(Symbol x) {
    return x.recording_ == 0 ? std::optional(x.number_) : std::nullopt;
  }
  /// Throws for a symbol of another recording.
  Place place_of(Symbol x);
  Symbol symbol_at(size_t place) const;
  bool is_computed(Symbol x) { return program_.instructions[place_of(x)].has_operands(); }
  DType dtype_of(Symbol x) { return program_.facts[place_of(x)].dtype; }
  Shape shape_of(Symbol x) { return program_.shape_at(place_of(x)); }
  /// That of the result of an op on both, to which a plain number adapts. Throws if they do not
  /// mix.
  DType dtype_of_both(const char* op, Symbol a, Symbol b);
  /// With its dtype and shape, for the checks that ops make of tensors.
  Tensor stand_in(Symbol x);

  /// Adds an instruction, whose operands are to broadcast. Throws if the program is full.
  Symbol note(const char* op, Operation operation, DType dtype, Symbol a, Symbol b);
  Symbol note_choice(const char* op, DType dtype, Symbol mask, Symbol yes, Symbol no);

  /// Returns the places of a formula's results. Throws if an input has been written to.
  ScratchVector<Place> finish(std::span<const Symbol> results);

 private:
  Reading reading_of(const char* op, Symbol whole);
  Symbol add(const Instruction& instruction, ValueFacts facts);
  Symbol add_op(const Instruction& instruction, ValueFacts facts);
  Symbol add_reading(Reading reading, ValueFacts facts);
  void round_what_is_not_f64(std::span<Place> results);
  Place place_of_number(double number);
  uint16_t index_of(const Shape& shape);
  uint16_t shape_of_both(const char* op, uint16_t a, uint16_t b);

  static constinit thread_local Recording* innermost_;

  const char* name_;
  DType of_numbers_;
  uint32_t serial_;
  bool tracks_;
  RecordedProgram program_;
  ScratchVector<Variable> inputs_;
  ScratchVector<uint64_t> versions_;
  ScopedValue<Recording*> scope_{innermost_, this};
};

}  // namespace reel::detail
