#include <reel/optim/muon_with_adamw.h>

#include <reel/base/internal/fail.h>
#include <reel/optim/internal/parameter_list.h>

namespace reel {
namespace detail {
namespace {

bool suits_muon(const Variable& param) {
  if (param.attributes().is_embedding || param.attributes().is_distributed) return false;
  const Shape& shape = param.shape();
  return shape.rank() >= 2 && shape[0] > 1 && shape.numel() > shape[0];
}

}  // namespace

MuonGroups::MuonGroups(std::vector<Variable> params, const optim::MuonRules& rules)
    : muon_(rules.muon), adamw_(rules.adamw) {
  constexpr const char* kOp = "muon_with_adamw";
  if (params.empty()) fail("{}: the list of parameters is empty", kOp);
  muon_.check();
  adamw_.check();
  muon_.scale = muon_.scale.value_or(optim::MuonScale::match_adamw);
  for (Variable& param :
       distinct_parameters(kOp, std::move(params), /*takes_remote_tables=*/true)) {
    const bool is_for_muon = suits_muon(param) && !(rules.to_adamw && rules.to_adamw(param));
    (is_for_muon ? matrices_ : others_).push_back(std::move(param));
  }
}

}  // namespace detail

optim::Optimizer optim::muon_with_adamw(std::vector<Variable> params, const Options& options,
                                        const MuonRules& rules) {
  return detail::MuonGroups(std::move(params), rules)
      .optimizer(
          [&](const auto& first, const auto& rule) { return Optimizer(first, rule, options); });
}

}  // namespace reel
