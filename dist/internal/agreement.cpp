#include <reel/dist/internal/agreement.h>

#include <algorithm>
#include <cstring>
#include <set>

#include <reel/autograd/autocast.h>
#include <reel/autograd/internal/primitives.h>
#include <reel/base/internal/fail.h>
#include <reel/dist/internal/settings.h>
#include <reel/nn/internal/root_of.h>
#include <reel/optim/internal/stages.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/internal/loader_seeds.h>
#include <reel/tensor/internal/own_stream.h>

namespace reel::detail {

std::string text_of(const optim::Clip& clip) {
  if (const auto* by = std::get_if<optim::ClipByValue>(&clip))
    return fmt::format("ClipByValue({}, {})", by->min, by->max);
  if (const auto* by = std::get_if<optim::ClipByNorm>(&clip))
    return fmt::format("ClipByNorm({})", by->max_norm);
  if (const auto* by = std::get_if<optim::ClipByGlobalNorm>(&clip))
    return fmt::format("ClipByGlobalNorm({}, '{}')", by->max_norm, by->group);
  if (const auto* own = std::get_if<optim::CustomClip>(&clip))
    return own->elementwise ? "an element-wise CustomClip" : "a CustomClip";
  return "no clip";
}

std::string text_of(const optim::Regularizer& regularizer) {
  if (const auto* l1 = std::get_if<optim::L1Decay>(&regularizer))
    return fmt::format("L1Decay({})", l1->coeff);
  if (const auto* l2 = std::get_if<optim::L2Decay>(&regularizer))
    return fmt::format("L2Decay({})", l2->coeff);
  if (const auto* own = std::get_if<optim::CustomRegularizer>(&regularizer))
    return own->elementwise ? "an element-wise CustomRegularizer" : "a CustomRegularizer";
  return "no regularizer";
}

std::string text_of_tensor_rule(const Updater& rule) {
  const NoGrad no_grad;
  const Autocast off(DType::f32);
  const DeviceScope here(Device::cpu());
  // A rule may draw random numbers, and the ranks' seeds may differ.
  Generator draws(0);
  const OwnStreamScope stream(draws);
  const Shape shape{4, 4};
  Generator generator(1);
  Variable p = generator.randn(shape, DType::f64);
  try {
    std::vector<Variable> slots;
    for (const optim::Slot& slot : rule.slots_for(shape))
      slots.emplace_back(Tensor::full(slot.shape, slot.start, DType::f64));
    for (int64_t count = 1; count <= 3; ++count)
      rule.apply(p, generator.randn(shape, DType::f64), slots, {0.5, count, DType::f64});
    return fmt::format("{} with options whose trial steps end at a norm of {:.5g}",
                       rule.facts().name, squares_of(p).norm());
  } catch (const std::exception&) {
    return rule.facts().name;  // It need not take this shape.
  }
}

// A rule's options cannot be listed, so this is what a few steps with them come to. It is rounded,
// as the ranks' instruction sets may differ.
std::string text_of(const Updater& rule) {
  if (rule.facts().reach == Updater::Reach::tensor) return text_of_tensor_rule(rule);
  constexpr size_t kSize = 4;
  const Updater& updater = rule.for_shape({kSize});
  using Numbers = std::array<double, kSize>;
  Numbers values{1, -0.5, 2, 0.25};
  std::array<Numbers, kMaxSlots> slots{};
  Update update{
      .updater = &updater, .size = kSize, .parameter = values.data(), .gradient_dtype = DType::f64};
  const std::vector<optim::Slot> wanted = updater.slots_for({kSize});
  for (size_t i = 0; i < wanted.size(); ++i) {
    slots[i].fill(wanted[i].start);
    if (!wanted[i].name.empty()) update.slots[i] = slots[i].data();
  }
  int64_t count = 0;
  for (const Numbers& gradient :
       {Numbers{3, 1e-7, -1, 40}, Numbers{0.01, 1e-7, 2, 0}, Numbers{-0.02, 0, 1, 1}}) {
    update.step = {.lr = 0.5,
                   .count = ++count,
                   .dtype = DType::f64,
                   .norms = {2, 3},
                   .totals = update.step.totals};
    update.step.totals = updater.totals(update.step);
    const Span span{&update, 0, kSize, gradient.data(), kSize, {}};
    updater.update({&span, 1});
  }
  return fmt::format("{} with options whose trial steps end at ({:.9g}, {:.9g}, {:.9g}, {:.9g})",
                     updater.facts().name, values[0], values[1], values[2], values[3]);
}

std::string text_of(optim::SparseUpdate sparse) {
  return fmt::format("{} updates",
                     std::array{"exact", "lazy", "catch_up"}.at(static_cast<size_t>(sparse)));
}

namespace {

class Digest {  // FNV-1a, which unlike std::hash is the same in every build.
 public:
  void add(std::string_view bytes) {
    for (const char byte : bytes) hash_ = (hash_ ^ static_cast<uint8_t>(byte)) * 0x01000193;
  }

  uint32_t value() const { return hash_; }

 private:
  uint32_t hash_ = 0x811C9DC5;
};

bool have_same_bytes(const Tensor& a, const Tensor& b) {
  return a.device().is_cpu() && b.device().is_cpu() && a.is_contiguous() && b.is_contiguous() &&
         std::memcmp(a.raw_data(), b.raw_data(), bytes_of(a)) == 0;
}

}  // namespace

void require_same(Link& link, const char* op, const Facts& facts) {
  Parcel own;
  for (const std::string& fact : facts) own.push_back(as_bytes(fact));
  const Parcel first = link.broadcast(op, own, 0);
  const auto fact_at = [](const Parcel& parcel, size_t i) {
    return i < parcel.size() ? as_text(parcel[i]) : "nothing more";
  };
  Parcel finding;
  for (size_t i = 0; i < std::max(own.size(), first.size()) && finding.empty(); ++i) {
    if (fact_at(own, i) == fact_at(first, i)) continue;
    finding = {as_bytes(fmt::format("rank 0 has {}, where rank {} has {}", fact_at(first, i),
                                    link.rank(), fact_at(own, i)))};
  }
  for (const Parcel& each : link.all_gather(op, finding)) {
    if (each.empty()) continue;
    link.fail_together(
        fmt::format("{}: ranks disagree: {}; they must be the same", op, as_text(each.front())));
  }
}

std::string fact_of(const Variable& variable) {
  const Attributes& attributes = variable.attributes();
  return fmt::format("{}{} of {} {}", attributes.is_distributed ? "the distributed " : "",
                     attributes.name.empty() ? "an unnamed variable" : "'" + attributes.name + "'",
                     variable.dtype(), variable.shape());
}

Facts facts_of(const char* op, const std::vector<Variable>& variables, Facts facts) {
  for (const Variable& variable : variables) {
    if (!variable.is_dense()) fail("{}: a buffer is sparse or undefined; it must be dense", op);
    facts.push_back(fact_of(variable));
  }
  return facts;
}

Facts facts_of(const OptimizerCore::Group& group, std::span<const OptimizerCore::Entry> added) {
  const optim::Options& options = group.options;
  Facts facts{text_of(*group.updater), text_of(options.clip), text_of(options.regularizer),
              text_of(options.sparse),
              options.on_non_finite == optim::OnNonFinite::skip ? "OnNonFinite::skip"
                                                                : "OnNonFinite::fail"};
  facts.push_back(options.rounding ? fmt::format("StochasticRounding({})", options.rounding->seed)
                                   : "no StochasticRounding");
  for (const OptimizerCore::Entry& entry : added) {
    const Variable& param = entry.state.param();
    facts.push_back(fact_of(param) + (entry.state.decays() ? "" : " without the rule's decay"));
    facts.push_back(fmt::format("{} and {} of {}'s own", text_of(optim::clip_of(param)),
                                text_of(optim::regularizer_of(param)), describe(param)));
  }
  return facts;
}

std::vector<Variable> buffers_of(const nn::Module& module) {
  std::vector<Variable> buffers;
  for (nn::NamedParameter& buffer : module.named_buffers())
    buffers.push_back(std::move(buffer.value));
  return buffers;
}

std::vector<Variable> buffers_beside(std::span<const Variable> params) {
  std::set<const nn::Module*> roots{nullptr};
  std::vector<Variable> buffers;
  for (const Variable& param : params) {
    if (const nn::Module* root = root_of(param); roots.insert(root).second)
      std::ranges::move(buffers_of(*root), std::back_inserter(buffers));
  }
  return buffers;
}

void agree_on_loader_seeds(Link& link, const char* op) {
  if (link.size() == 1) return;
  const Tensor own = as_tensor(std::vector{static_cast<int64_t>(random_state().words()[0])});
  share_loader_seeds(*link.broadcast(op, {own}, 0).front().data<int64_t>());
}

void start_alike(Link& link, const char* op, Facts facts, const std::vector<Variable>& copied,
                 const std::vector<Variable>& buffers, std::optional<Device> device) {
  require_same(link, op, facts_of(op, buffers, std::move(facts)));
  if (device) link.connect_gpus(*device);
  copy_from_first(link, op, copied);
  copy_from_first(link, op, buffers);
  agree_on_loader_seeds(link, op);
}

std::string step_call(OptimizerCore& core, const StepSettings& settings) {
  Digest digest;
  const Tensor numbers = settings_of(core, settings);
  digest.add({static_cast<const char*>(numbers.raw_data()), numbers.numel() * sizeof(double)});
  for (const OptimizerCore::Entry& entry : core.entries()) {
    if (const auto clip = own_clip(entry.state.param())) digest.add(text_of(*clip));
    if (const auto regularizer = own_regularizer(entry.state.param()))
      digest.add(text_of(*regularizer));
  }
  return fmt::format("step {} at rate {}, with other rates, attributes and clips {:08x}",
                     core.applied_steps() + 1,
                     core.groups().front().options.lr.at(core.applied_steps()), digest.value());
}

bool all_can_go_on(Link& link, bool can_go_on) {
  const Parcel objection = can_go_on ? Parcel() : Parcel(1);
  return std::ranges::all_of(link.all_gather("a step's last check", objection), &Parcel::empty);
}

void copy_from_first(Link& link, const char* op, const std::vector<Variable>& variables) {
  Parcel own;
  for (const Variable& variable : variables) own.push_back(variable.value());
  const Parcel first = link.broadcast(op, own, 0);
  if (link.rank() == 0) return;
  for (size_t i = 0; i < own.size(); ++i) overwrite(own[i], first[i]);
}

void overwrite(const Tensor& own, const Tensor& given) {
  if (!have_same_bytes(own, given)) own.copy_from(given);
}

}  // namespace reel::detail
