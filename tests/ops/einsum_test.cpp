#include <random>

#include "support/layouts.h"

namespace reel::test {
namespace {

// An equation over the letters from a to e, with operands of small whole numbers.
struct RandomEquation {
  static constexpr std::string_view kLetters = "abcde";

  explicit RandomEquation(uint32_t seed) : random(seed) {
    for (int64_t& size : sizes) size = 1 + below(3);
    for (int count = seed % 8 == 0 ? 10 : 1 + below(4); count > 0; --count) add_operand();
    for (const char letter : kLetters) {
      if (is_used(letter) && below(2) == 0) output.insert(below(output.size() + 1), 1, letter);
    }
  }

  int below(size_t count) { return static_cast<int>(random() % count); }
  bool is_used(char letter) const { return text.find(letter) != std::string::npos; }

  void add_operand() {
    const char broadcast = kLetters[below(kLetters.size())];
    std::string letters;
    Shape shape;
    for (int rank = below(4); rank > 0; --rank) {
      letters += kLetters[below(kLetters.size())];
      const int index = letters.back() - 'a';
      shape.push_back(letters.back() == broadcast ? 1 : sizes[index]);
      reached[index] = std::max(reached[index], shape[-1]);
    }
    Values values(shape.numel());
    for (double& value : values) value = below(2) == 0 ? -1 : 1 + below(3);
    text += (operands.empty() ? "" : ",") + letters;
    operands.emplace_back(tensor(values, shape, DType::f64));
    inputs.push_back(letters);
    elements.push_back(values);
  }

  Shape output_shape() const {
    Shape shape;
    for (const char letter : output) shape.push_back(reached[letter - 'a']);
    return shape;
  }

  Values by_plain_loop() const {
    Values sums(output_shape().numel());
    for (int64_t step = 0; step < Shape(reached).numel(); ++step) {
      const auto offset = [&](const std::string& letters, const Shape& shape) {
        int64_t total = 0;
        for (int axis = 0; axis < shape.rank(); ++axis) {
          const int64_t faster = Shape(reached).part(0, letters[axis] - 'a').numel();
          total = total * shape[axis] + step / faster % shape[axis];
        }
        return total;
      };
      double product = 1;
      for (size_t i = 0; i < inputs.size(); ++i)
        product *= elements[i][offset(inputs[i], operands[i].shape())];
      sums[offset(output, output_shape())] += product;
    }
    return sums;
  }

  std::mt19937 random;
  std::array<int64_t, 5> sizes{}, reached{1, 1, 1, 1, 1};
  std::string text, output;
  std::vector<std::string> inputs;
  std::vector<Values> elements;
  Variables operands;
};

TEST(Einsum, EqualsAPlainLoopOnRandomEquations) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    const RandomEquation drawn(seed);
    const std::string equation = drawn.text + "->" + drawn.output;
    const Variable result = einsum(equation, drawn.operands);
    ASSERT_EQ(result.shape(), drawn.output_shape()) << equation;
    EXPECT_TRUE(near(result, drawn.by_plain_loop(), 0)) << equation;
  }
}

TEST(Einsum, OrdersOperandsSoThatProductsStaySmall) {
  SKIP_ON_A_GPU();
  const Tensor tall = Tensor::ones({1000, 2});
  const Tensor square = eye(2);
  EXPECT_LT(bytes_needed_by([&] { einsum("ij,kj,kl->il", {tall, tall, tall}); }), 1e6);
  Variables many{tall, tall, tall};
  many.resize(10, square);
  EXPECT_LT(bytes_needed_by([&] { einsum("ij,kj,kl,lm,mn,no,op,pq,qr,rs->is", many); }), 1e6);
}

TEST(Einsum, TakesTheLargestRank) {
  const Tensor x = iota({2, 2, 2, 2, 2, 2, 2, 2});
  EXPECT_TRUE(same_bits(einsum("...i,...i", {x, x}), sum(x * x, -1)));
  EXPECT_ERROR(einsum("abcdefgh,i", {x, iota({2})}), "einsum", "9 axes");
}

TEST(Einsum, OfOneOperandWithoutSumsIsAView) {
  const Tensor x = iota({2, 2});
  einsum("ii->i", {x}) += 10;
  EXPECT_TRUE(near(einsum("ji", {x}), {10, 2, 1, 13}, 0));
  EXPECT_EQ(einsum("ii", {x}).item(), 23);
}

TEST(Einsum, IsAProductToAutocast) {
  const Variable x = leaf_on(iota({2, 2}));
  const Autocast scope(DType::bf16);
  for (const char* equation : {"ij,jk", "ij,ij->ij", "ij,kl->"}) {
    const Variable y = einsum(equation, {x, Tensor::ones({2, 2}, DType::bf16)});
    EXPECT_EQ(y.dtype(), DType::bf16) << equation;
    EXPECT_EQ(grad(sum(y), x).dtype(), DType::f32) << equation;
  }
}

TEST(Einsum, SaysWhatIsWrongWithAnEquation) {
  const Tensor x = iota({2, 3});
  EXPECT_ERROR(einsum("", {}), "einsum", "no operands");
  EXPECT_ERROR(einsum("ij,jk", {x}), "einsum", "for 2 operands");
  EXPECT_ERROR(einsum("i1", {x}), "einsum", "cannot read \"1\"");
  EXPECT_ERROR(einsum("...i...", {x}), "einsum", "at most one");
  EXPECT_ERROR(einsum("ij->i->j", {x}), "einsum", "cannot read");
  EXPECT_ERROR(einsum("i", {x}), "einsum", "[2, 3]");
  EXPECT_ERROR(einsum("ijk...", {x}), "einsum", "[2, 3]");
  EXPECT_ERROR(einsum("ii", {x}), "einsum", "diagonal");
  EXPECT_ERROR(einsum("ij,jk", {x, x}), "einsum", "'j' has the sizes 3 and 2");
  EXPECT_ERROR(einsum("...,...", {x, iota({2})}), "einsum", "under '...'");
  EXPECT_ERROR(einsum("ij->k", {x}), "einsum", "'k'");
  EXPECT_ERROR(einsum("ij->ii", {x}), "einsum", "once");
  EXPECT_ERROR(einsum("ij,ij", {x, x.to(DType::f64)}), "einsum", "f64");
  EXPECT_ERROR(einsum("i", {ids({1})}), "einsum", "floats");
}

}  // namespace
}  // namespace reel::test
