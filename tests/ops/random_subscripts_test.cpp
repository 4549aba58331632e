// Random subscripts, against a plain loop over NumPy's rules.

#include <algorithm>
#include <random>

#include "support/support.h"

namespace reel::test {
namespace {

// Draws subscripts for a shape, and works out which elements they select.
class DrawnSubscripts {
 public:
  explicit DrawnSubscripts(uint32_t seed) : random_(seed) {
    for (int rank = between(0, 4); rank > 0; --rank)
      whole.push_back(between(0, 19) == 0 ? 0 : between(1, 4));
    for (int rank = between(0, 2); rank > 0; --rank) common_.push_back(between(1, 3));
    const int ellipsis_at = between(0, int64_t{2} * whole.rank());
    for (int item = 0; axis_ < whole.rank() || item <= ellipsis_at; ++item) {
      if (item == ellipsis_at) {
        add(ellipsis, false);
        has_ellipsis_ = true;
        for (int count = between(0, whole.rank() - axis_); count > 0; --count) keep({});
      } else if (!has_ellipsis_ && (axis_ == whole.rank() || between(0, 5) == 0)) {
        break;
      } else {
        draw_one();
      }
    }
    while (axis_ < whole.rank()) keep({});
    lay_out();
  }

  int between(int64_t low, int64_t high) {
    return static_cast<int>(low + random_() % (high - low + 1));
  }

  Shape whole, selected;
  std::vector<Subscript> list;
  Ids places{0};  // In the whole, of each selected element.
  bool is_view = true;

 private:
  // Some axes of the result, and how far each of their elements is from the whole's first.
  struct Part {
    Shape shape;
    Ids offsets;
  };

  int64_t stride(int axis) const { return whole.part(axis + 1, whole.rank()).numel(); }

  void add(Subscript subscript, bool joins_tensors) {
    list.push_back(std::move(subscript));
    if (joins_tensors) joining_.emplace_back(list.size(), kept_.size());
  }

  void draw_one() {
    const int64_t size = whole[axis_];
    const int kind = between(0, size == 0 ? 3 : 8);
    if (kind == 0 && kept_.size() < 3) {
      add(newaxis, false);
      kept_.push_back({{1}, {0}});
    } else if (kind == 1 && tensors_.empty()) {
      draw_mask();
    } else if (kind <= 3) {
      const auto bound = [&] {
        return between(0, 1) == 0 ? std::optional<int64_t>(between(-6, 6)) : std::nullopt;
      };
      const Slice bounds{bound(), bound(), int64_t{between(1, 3)} * (between(0, 2) == 0 ? -1 : 1)};
      add(bounds, false);
      keep(bounds);
    } else if (kind <= 5) {
      const int position = between(-size, size - 1);
      add(position, true);
      places[0] += (position + size) % size * stride(axis_++);
    } else {
      draw_positions();
    }
  }

  void keep(const Slice& bounds) {
    const int64_t size = whole[axis_];
    const bool is_forwards = bounds.step > 0;
    const auto resolved = [&](std::optional<int64_t> bound, int64_t absent) {
      if (!bound) return absent;
      return std::clamp<int64_t>(*bound < 0 ? *bound + size : *bound, is_forwards ? 0 : -1,
                                 is_forwards ? size : size - 1);
    };
    const int64_t stop = resolved(bounds.stop, is_forwards ? size : -1);
    Ids offsets;
    for (int64_t i = resolved(bounds.start, is_forwards ? 0 : size - 1);
         is_forwards ? i < stop : i > stop; i += bounds.step)
      offsets.push_back(i * stride(axis_));
    kept_.push_back({{std::ssize(offsets)}, offsets});
    is_view &= is_forwards;
    ++axis_;
  }

  void draw_mask() {
    const int end = between(axis_, whole.rank());
    const Shape shape = whole.part(axis_, end);
    std::vector<bool> flags;
    Ids offsets;
    for (int64_t i = 0; i < shape.numel(); ++i) {
      flags.push_back(between(0, 2) > 0);
      if (flags.back()) offsets.push_back(i * stride(end - 1));
    }
    common_ = {std::ssize(offsets)};
    add_tensor(Tensor::from(flags, shape), {common_, offsets});
    axis_ = end;
  }

  void draw_positions() {
    Shape shape = common_.part(between(0, 3) == 0 ? between(0, common_.rank()) : 0, common_.rank());
    if (shape.rank() > 0 && between(0, 2) == 0) shape[between(0, shape.rank() - 1)] = 1;
    const int64_t size = whole[axis_];
    Ids positions;
    Ids offsets;
    for (int64_t i = 0; i < shape.numel(); ++i) {
      positions.push_back(between(-size, size - 1));
      offsets.push_back((positions.back() + size) % size * stride(axis_));
    }
    add_tensor(Tensor::from(positions, shape).to(between(0, 2) == 0 ? DType::i8 : DType::i64),
               {shape, offsets});
    ++axis_;
  }

  void add_tensor(const Tensor& tensor, Part part) {
    const Tensor placed = between(0, 3) == 0 ? tensor.to(Device::cpu()) : tensor;
    add(between(0, 3) == 0 ? strided_copy(tensor) : placed, true);
    tensors_.push_back(std::move(part));
    is_view = false;
  }

  Part joined_tensors() const {
    Part all;
    for (const Part& part : tensors_) all.shape = broadcast(all.shape, part.shape);
    all.offsets.resize(all.shape.numel());
    for (const Part& part : tensors_) {
      const Ids terms = Tensor::from(part.offsets, part.shape, Device::cpu())
                            .expand(all.shape)
                            .to_vector<int64_t>();
      for (size_t i = 0; i < terms.size(); ++i) all.offsets[i] += terms[i];
    }
    return all;
  }

  void lay_out() {
    if (!tensors_.empty()) {
      const bool are_neighbours = joining_.back().first - joining_[0].first < joining_.size();
      kept_.insert(kept_.begin() + (are_neighbours ? joining_[0].second : 0), joined_tensors());
    }
    for (const Part& part : kept_) {
      for (const int64_t size : part.shape) selected.push_back(size);
      for (const int64_t place : std::exchange(places, {})) {
        for (const int64_t offset : part.offsets) places.push_back(place + offset);
      }
    }
  }

  std::mt19937 random_;
  Shape common_;
  int axis_ = 0;
  bool has_ellipsis_ = false;
  std::vector<Part> kept_, tensors_;
  // For each integer and tensor: its number in the list, and how many axes were kept before it.
  std::vector<std::pair<size_t, ptrdiff_t>> joining_;
};

// Small whole numbers, whose sums every dtype holds exactly.
Variable drawn_whole_numbers(DrawnSubscripts& drawn, const Shape& shape, DType dtype) {
  Values values(shape.numel());
  for (double& value : values) value = drawn.between(-3, 3);
  const Tensor plain = tensor(values, shape, dtype);
  Variable leaf = drawn.between(0, 1) == 0 ? plain : strided_copy(plain);
  if (is_floating(dtype)) leaf.set_stop_gradient(false);
  return leaf;
}

DType dtype_for_subscripts(uint32_t seed) {
  return std::array{DType::f32, DType::f64, DType::f16, DType::i16, DType::i64}[seed % 5];
}

uint32_t subscript_trials() { return current_device().is_cpu() ? 1500 : 300; }

TEST(RandomSubscripts, ReadAsAPlainLoopDoes) {
  for (uint32_t seed = 0; seed < subscript_trials(); ++seed) {
    SCOPED_TRACE(seed);
    DrawnSubscripts drawn(seed);
    const DType dtype = dtype_for_subscripts(seed);
    const Variable x = drawn_whole_numbers(drawn, drawn.whole, dtype);
    const Variable seeds = drawn_whole_numbers(drawn, drawn.selected, dtype).detach();
    const Values elements = values_of(x);
    const Values weights = values_of(seeds);
    Values expected;
    Values gradient(elements.size());
    for (size_t i = 0; i < drawn.places.size(); ++i) {
      expected.push_back(elements[drawn.places[i]]);
      gradient[drawn.places[i]] += 2 * weights[i];
    }

    const Variable y = x.index(drawn.list);
    ASSERT_EQ(y.shape(), drawn.selected);
    ASSERT_TRUE(near(y, expected, 0));
    ASSERT_TRUE(same_bits(x.value().index(drawn.list), y));
    ASSERT_EQ(y.value().shares_storage_with(x.value()), drawn.is_view);
    if (!is_floating(dtype)) continue;
    // The second read adds to the first one's gradient in place.
    const Variable both = y + x.index(drawn.list);
    ASSERT_TRUE(
        near(grad(both, x, {.create_graph = seed % 3 == 0, .seeds = {seeds}}), gradient, 0));
  }
}

TEST(RandomSubscripts, WriteAsAPlainLoopDoes) {
  for (uint32_t seed = 0; seed < subscript_trials(); ++seed) {
    SCOPED_TRACE(seed);
    DrawnSubscripts drawn(seed);
    const DType dtype = dtype_for_subscripts(seed);
    const bool accumulate = drawn.between(0, 2) == 0;
    const int rank = drawn.selected.rank();
    const Shape given = drawn.selected.part(drawn.between(0, 1) * drawn.between(0, rank), rank);
    const Variable x = drawn_whole_numbers(drawn, drawn.whole, dtype);
    const Variable values = drawn_whole_numbers(drawn, given, dtype);
    const Variable seeds = drawn_whole_numbers(drawn, drawn.whole, dtype).detach();
    const Values written = values_of(values);
    Values expected = values_of(x);
    Values of_x = values_of(seeds);
    Values of_values(written.size());
    for (size_t i = 0; i < drawn.places.size(); ++i) {
      double& element = expected[drawn.places[i]];
      element = written[i % written.size()] + (accumulate ? element : 0);
    }
    for (size_t i = drawn.places.size(); i-- > 0;) {
      of_values[i % written.size()] += of_x[drawn.places[i]];
      if (!accumulate) of_x[drawn.places[i]] = 0;
    }

    const Tensor plain = strided_copy(x.value());
    plain.index_put(drawn.list, values.value(), accumulate);
    ASSERT_TRUE(near(plain, expected, 0));
    const Variable y = x * 1;
    y.index_put(drawn.list, values, accumulate);
    ASSERT_TRUE(near(y, expected, 0));
    if (!is_floating(dtype)) continue;
    const Variables gradients =
        grad({y * 1}, {x, values}, {.create_graph = seed % 3 == 0, .seeds = {seeds}});
    ASSERT_TRUE(near(gradients[0], of_x, 0));
    ASSERT_TRUE(near(gradients[1], of_values, 0));
  }
}

}  // namespace
}  // namespace reel::test
