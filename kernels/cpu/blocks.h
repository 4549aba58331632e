#pragma once

#include <optional>

#include <reel/kernels/maps.h>
#include <reel/tensor/internal/layout.h>

// Element-wise kernels take contiguous arrays of one dtype. These gather and convert one block of
// a view at a time, as far as it needs that, and the blocks stay in the first-level cache.
namespace reel::detail::cpu {

inline constexpr int64_t kMapBlockBytes = 4096;

/// Room for a block. That of a transposed operand may be longer than usual.
class BlockBuffer {
 public:
  void* for_elements(int64_t count, DType dtype) {
    const auto bytes = static_cast<int64_t>(count * size_of(dtype));
    if (bytes > room_) memory_.emplace(room_ = bytes);
    return memory_->data();  // NOLINT(bugprone-unchecked-optional-access): no block is empty.
  }

 private:
  std::optional<ScratchArray<std::byte>> memory_;
  int64_t room_ = 0;
};

/// The elements of a view, counted row-major.
struct BlockPlaces {
  bool are_one_run(int64_t position, int64_t count, int64_t stride) const {
    return layout.run_stride() == stride &&
           (layout.rank == 1 || position % layout.run_length() + count <= layout.run_length());
  }
  std::byte* at(int64_t position) const {
    return first + static_cast<size_t>(layout.offset_of(position)) * size_of(dtype);
  }

  std::byte* first = nullptr;
  DType dtype = DType::f32;
  Layout layout;
};

class BlockReader {
 public:
  /// Its blocks are to be of the dtype `shown`, or else if it `takes_numbers` one repeated element.
  void open(const BlockPlaces& places, DType shown, bool takes_numbers) {
    places_ = places;
    shown_ = shown;
    takes_numbers_ = takes_numbers;
    held_count_ = 0;
  }

  Source read(int64_t position, int64_t count) {
    if (takes_numbers_ && places_.are_one_run(position, count, 0)) {
      double number = 0;
      convert_array(places_.dtype, places_.at(position), DType::f64, &number, 1);
      return {nullptr, number};
    }
    // A row that is broadcast downwards, or one element, gives the same block over and over.
    const Layout& layout = places_.layout;
    if (layout.rank <= 2 && layout.strides[0] == 0)
      position = layout.rank == 1 ? 0 : position % layout.run_length();
    if (position != held_position_ || count > held_count_) {
      held_ = fetch(held_position_ = position, held_count_ = count);
    }
    return {held_, 0};
  }

 private:
  const void* fetch(int64_t position, int64_t count) {
    void* block = nullptr;
    if (places_.are_one_run(position, count, 1)) {
      block = places_.at(position);
    } else {
      block = gathered_.for_elements(count, places_.dtype);
      gather(places_.dtype, places_.first, places_.layout, position, count, block);
    }
    if (places_.dtype == shown_) return block;
    void* converted = converted_.for_elements(count, shown_);
    convert_array(places_.dtype, block, shown_, converted, count);
    return converted;
  }

  BlockPlaces places_;
  DType shown_ = DType::f32;
  bool takes_numbers_ = false;
  const void* held_ = nullptr;
  int64_t held_position_ = 0, held_count_ = 0;
  BlockBuffer gathered_, converted_;
};

class BlockWriter {
 public:
  /// Its blocks come in the dtype `given`.
  void open(const BlockPlaces& places, DType given) {
    places_ = places;
    given_ = given;
  }

  /// `compute(array)` fills the block, which stays as it is until the next call.
  void write(int64_t position, int64_t count, const auto& compute) {
    const DType dtype = places_.dtype;
    const bool is_in_place = places_.are_one_run(position, count, 1);
    void* block = is_in_place ? places_.at(position) : packed_.for_elements(count, dtype);
    void* results = dtype == given_ ? block : computed_.for_elements(count, given_);
    compute(results);
    if (dtype != given_) convert_array(given_, results, dtype, block, count);
    if (!is_in_place) scatter(dtype, places_.first, places_.layout, position, count, block);
  }

  /// Likewise, but adds the block to the view, which has f64 or the given dtype.
  void add(int64_t position, int64_t count, const auto& compute) {
    void* terms = computed_.for_elements(count, given_);
    compute(terms);
    scatter_add(places_.dtype, places_.first, places_.layout, position, count, given_, terms);
  }

 private:
  BlockPlaces places_;
  DType given_ = DType::f32;
  BlockBuffer computed_, packed_;
};

}  // namespace reel::detail::cpu
