#include "../../examples/recommend/auc.h"

#include "support/support.h"

namespace reel::test {
namespace {

TEST(Auc, IsTheShareOfPairsInTheRightOrder) {
  EXPECT_EQ(auc({1, 2, 3, 4}, {0, 0, 1, 1}), 1);
  EXPECT_EQ(auc({1, 2, 3, 4}, {1, 1, 0, 0}), 0);
  EXPECT_EQ(auc({1, 3, 2, 4}, {0, 0, 1, 1}), 0.75);
}

TEST(Auc, CountsATieAsHalf) {
  EXPECT_EQ(auc({7, 7, 7}, {0, 1, 1}), 0.5);
  EXPECT_EQ(auc({-0.0F, 0.0F}, {0, 1}), 0.5);
  // The ones win 3.5, 2 and 3.5 of their four pairs each.
  EXPECT_EQ(auc({3, 1, 2, 2, 3, 3, 2}, {1, 0, 0, 1, 1, 0, 0}), 9.0 / 12);
}

TEST(Auc, AgreesWithScikitLearn) {
  std::vector<float> scores;
  std::vector<float> labels;
  for (int i = 0; i < 1000; ++i) {
    labels.push_back(i % 3 == 0 ? 1 : 0);
    scores.push_back(static_cast<float>(i * i % 11) + 2 * labels.back());
  }
  EXPECT_NEAR(auc(scores, labels), 0.702181223139307, 1e-14);  // Its roc_auc_score.
}

TEST(Auc, IsNaNWhereItHasNoMeaning) {
  EXPECT_TRUE(std::isnan(auc({1, 2}, {1, 1})));
  EXPECT_TRUE(std::isnan(auc({1, std::nanf(""), 3}, {0, 1, 1})));
}

}  // namespace
}  // namespace reel::test
