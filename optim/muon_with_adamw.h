#pragma once

#include <vector>

#include <reel/optim/muon.h>
#include <reel/optim/optimizer.h>

namespace reel {
namespace optim {

/// The two rules of `muon_with_adamw`.
struct MuonRules {
  Muon muon = {};    ///< Unless it has a `scale`, it gets the one that suits AdamW's rates.
  AdamW adamw = {};  ///< For all that Muon does not take.
  ParameterFilter to_adamw = {};  ///< Further matrices for AdamW, such as a classifier's head.
};

/// An optimizer with a group for Muon and then one for AdamW, both with these options; a group that
/// would be empty is left out. Muon gets the matrices and filters, but for those that have a single
/// row or column, `is_embedding` or `is_distributed`.
Optimizer muon_with_adamw(std::vector<Variable> params, const Options& options = {},
                          const MuonRules& rules = {});

}  // namespace optim

namespace detail {

/// The groups of `muon_with_adamw`, for any kind of optimizer.
class MuonGroups {
 public:
  MuonGroups(std::vector<Variable> params, const optim::MuonRules& rules);

  /// `make(params, rule)` gives the optimizer with its first group.
  auto optimizer(const auto& make) const {
    auto made = matrices_.empty() ? make(others_, adamw_) : make(matrices_, muon_);
    if (!matrices_.empty() && !others_.empty()) made.add_group(others_, adamw_, made.options());
    return made;
  }

 private:
  optim::Muon muon_;
  optim::AdamW adamw_;
  std::vector<Variable> matrices_, others_;
};

}  // namespace detail
}  // namespace reel
