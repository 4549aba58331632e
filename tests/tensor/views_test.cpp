// Random chains of views, against a model that moves the elements themselves.

#include <random>

#include "support/support.h"

namespace reel::test {
namespace {

using Index = std::vector<int64_t>;

struct Model {
  Shape shape;
  Values values;

  // The tensor of `result` shape whose element at each index is this one's at `source(index)`.
  Model rearranged(const Shape& result, const std::function<void(Index&)>& source) const {
    Model model{result, {}};
    for (int64_t position = 0; position < result.numel(); ++position) {
      Index index(static_cast<size_t>(result.rank()));
      int64_t rest = position;
      for (int axis = result.rank() - 1; axis >= 0; rest /= result[axis--])
        index[axis] = rest % result[axis];
      source(index);
      int64_t offset = 0;
      for (int axis = 0; axis < shape.rank(); ++axis) offset = offset * shape[axis] + index[axis];
      model.values.push_back(values[offset]);
    }
    return model;
  }
};

// The standard fixes this engine's numbers, and not those of its distributions.
struct Picker {
  int operator()(int64_t begin, int64_t end) {
    return static_cast<int>(begin + static_cast<int64_t>(engine()) % (end - begin));
  }
  std::mt19937 engine;
};

Shape random_factoring(int64_t count, Picker& pick) {
  Shape shape;
  for (int axes = pick(0, 4); axes > 0; --axes) {
    const int size = pick(1, 5);
    shape.push_back(count % size == 0 ? size : 1);
    count /= shape[-1];
  }
  shape.push_back(count);
  return shape;
}

void take_random_view(Tensor& view, Model& model, Picker& pick) {
  Shape shape = model.shape;
  const int axis = pick(0, shape.rank());
  const int kind = pick(0, 4);
  if (kind == 0) {
    const int other = pick(0, shape.rank());
    view = view.transpose(axis, other);
    std::swap(shape[axis], shape[other]);
    model = model.rearranged(shape, [&](Index& index) { std::swap(index[axis], index[other]); });
  } else if (kind == 1) {
    const int begin = pick(0, shape[axis]);
    shape[axis] = pick(1, shape[axis] - begin + 1);
    view = view.slice(axis, begin, begin + shape[axis]);
    model = model.rearranged(shape, [&](Index& index) { index[axis] += begin; });
  } else if (kind == 2 && shape[axis] == 1) {
    shape[axis] = 2;
    view = view.expand(shape);
    model = model.rearranged(shape, [&](Index& index) { index[axis] = 0; });
  } else {
    model.shape = random_factoring(shape.numel(), pick);
    view = view.reshape(model.shape);
  }
}

TEST(Views, ComposeLikeMovingTheElements) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    SCOPED_TRACE(seed);
    Picker pick{std::mt19937(seed)};
    Tensor view = iota(random_factoring(144, pick));
    Model model{view.shape(), values_of(view)};
    for (int steps = pick(1, 7); steps > 0; --steps) take_random_view(view, model, pick);
    ASSERT_EQ(view.shape(), model.shape);
    ASSERT_EQ(values_of(view), model.values);
    ASSERT_EQ(values_of(view * 1), model.values);
  }
}

}  // namespace
}  // namespace reel::test
