#pragma once

#include <reel/optim/adafactor.h>
#include <reel/optim/muon.h>
#include <reel/optim/soap.h>

#include "support/rules.h"

namespace reel::test {

// A derived rule is not one of the library's, so it gets the loop that users' rules get.
struct UsersLamb : optim::Lamb {};
struct UsersFtrl : optim::Ftrl {};

/// Momentum over a running norm, with slots that are unlike any parameter.
struct UsersTensorRule {
  static constexpr const char* name = "UsersTensorRule";

  static std::vector<optim::Slot> slots(const Shape& shape) {
    return {{"velocity", shape}, {"energy", {}, 1}, {"history", {7, 1, 2}, 0.5}, {"none", {0, 3}}};
  }
  static void update(Variable& p, const Variable& g, std::span<Variable> slots,
                     const optim::Step& step) {
    slots[0] = 0.5 * slots[0] + g;
    slots[1] = 0.75 * slots[1] + 0.25 * sum(g * g);
    slots[2] += (slots[1] - slots[2]) * (1 + iota({7, 1, 2}, step.dtype)) / 16;
    p -= step.lr * slots[0] / sqrt(1 + mean(slots[2]));
  }
};

/// Calls `visit(name, rule, traits)`.
template <class Visit>
void for_each_rule(const Visit& visit) {
  using namespace optim;
  using enum RuleTraits::Reach;
  const RuleTraits plain;
  const RuleTraits with_norms{.takes_norms = true};
  visit("SGD", SGD{}, plain);
  visit("Momentum", Momentum{}, plain);
  visit("Nesterov", Momentum{0.75, true}, plain);
  visit("LarsMomentum", LarsMomentum{}, with_norms);
  visit("LarsStrong", LarsMomentum{0.5, 0.5, 0.25, 0.125}, with_norms);
  visit("Adagrad", Adagrad{}, plain);
  visit("AdagradFromHalf", Adagrad{0.01, 0.5}, plain);
  visit("DecayedAdagrad", DecayedAdagrad{}, plain);
  visit("Adadelta", Adadelta{}, plain);
  visit("AdadeltaStrong", Adadelta{0.5, 0.25}, plain);
  visit("RMSProp", RMSProp{}, plain);
  visit("RMSPropCentered", RMSProp{0.75, 0.01, 0.5, true}, plain);
  visit("RMSPropWithoutEpsilon", RMSProp{0.75, 0, 0.5, true}, plain);
  visit("Adam", Adam{}, plain);
  visit("AMSGrad", Adam{0.5, 0.625, 0.01, true}, plain);
  visit("AdamW", AdamW{}, plain);
  visit("AMSGradW", AdamW{0.5, 0.625, 1e-8, 0.25, true}, plain);
  visit("Adamax", Adamax{}, plain);
  visit("AdamaxStrong", Adamax{0.5, 0.625, 0.01}, plain);
  visit("AdamaxWithoutEpsilon", Adamax{.epsilon = 0}, plain);
  visit("Ftrl", Ftrl{}, plain);
  visit("FtrlSparse", Ftrl{0.5, 0.25, -0.25}, plain);
  visit("Lamb", Lamb{}, with_norms);
  visit("LambByUser", UsersLamb{}, with_norms);
  visit("FtrlSparseByUser", UsersFtrl{{0.5, 0.25, -0.25}}, plain);
  visit("ScheduleFreeAdamW", ScheduleFreeAdamW{.weight_decay = 0.1},
        RuleTraits{.is_schedule_free = true});
  visit("RowwiseAdagrad", RowwiseAdagrad{}, RuleTraits{.reach = row});
  visit("RowwiseAdagradFromHalf", RowwiseAdagrad{0.01, 0.5}, RuleTraits{.reach = row});
  visit("Adam8bit", Adam8bit{.weight_decay = 0.1},
        RuleTraits{.reach = row, .refuses_channels_last = true, .amplifies_rounding = true});
  visit("Muon", Muon{},
        RuleTraits{.reach = whole, .refuses_vectors = true, .amplifies_rounding = true});
  visit("MuonInFullPrecision", Muon{.nesterov = false, .full_precision = true},
        RuleTraits{.reach = whole, .refuses_vectors = true});
  visit("Adafactor", Adafactor{.weight_decay = 0.1}, RuleTraits{.reach = whole});
  // Along an axis that is longer than the others, the first gradient leaves some vectors open.
  visit("SOAP", SOAP{.precondition_frequency = 2, .max_precondition_dim = 20},
        RuleTraits{.reach = whole, .amplifies_rounding = true});
  visit("SOAPOnShortAxes",
        SOAP{.epsilon = 1e-3, .precondition_frequency = 1, .max_precondition_dim = 3},
        RuleTraits{.reach = whole});
  visit("TensorRuleByUser", UsersTensorRule{}, RuleTraits{.reach = whole});
}

}  // namespace reel::test
