#include <reel/nn/unfilled.h>

#include <reel/autograd/internal/annex.h>
#include <reel/autograd/internal/spread.h>
#include <reel/base/internal/fail.h>
#include <reel/nn/internal/unfilled_weight.h>

namespace reel::detail {

struct UnfilledScope::Making {
  std::shared_ptr<Making>* outer;
  // Of the weights that were drawn after all. References to their shapes lead here.
  std::vector<SelectedRows> outlines = {};
};

namespace {

constinit thread_local std::shared_ptr<UnfilledScope::Making>* current_making = nullptr;

class UnfilledWeight final : public TableStore {
 public:
  struct Recipe {
    std::function<Tensor()> draw;
    std::weak_ptr<UnfilledScope::Making> making;
    MemoryFormat format = MemoryFormat::row_major;
  };

  UnfilledWeight(const Variable& weight, Tensor outline, Recipe recipe)
      : TableStore(std::move(outline)), weight_(Access::impl(weight)), recipe_(std::move(recipe)) {}

  static UnfilledWeight& of(const Variable& weight) {
    return static_cast<UnfilledWeight&>(existing_store_of(weight));
  }

  const Recipe& recipe() const { return recipe_; }

  Tensor drawn() const {
    const DeviceScope there(memory().device());
    return as_value_of(Access::variable(weight_), recipe_.draw());
  }

  // If it returns, this store is gone.
  const Tensor& shown() override {
    VariableImpl& weight = weight_;
    const auto making = recipe_.making.lock();
    if (!making) {
      fail(
          "Variable::value: {} has no value, since nn::unfilled left it out and no load has filled "
          "it; call io::load_weights first, or for one that the file lacks, nn::draw_unfilled",
          describe(weight));
    }
    making->outlines.push_back(weight.rows);
    replace_value(Access::variable(weight), drawn());
    return weight.value;
  }

  Excerpt excerpt(const char* /*op*/, const Variable& table, const Tensor& ids,
                  std::optional<int64_t> padding_id) override {
    shown();
    return {table, ids, padding_id};
  }

  void list(State& state, const std::string& name, const Variable& weight) override {
    if (!state.is_loading()) return state.add(name, shown());
    // One for all of its names, so that a load sees the tie.
    Tensor room = loading_;
    if (!room.defined()) {
      room = loading_ =
          as_value_of(weight, Tensor::zeros(weight.shape(), weight.dtype(), weight.device()));
    }
    state.add(name, room);
    state.on_load([weight, room, unwritten = room.version()] {
      if (room.version() != unwritten && is_unfilled(weight)) replace_value(weight, room);
    });
  }

 private:
  VariableImpl& weight_;  // It owns this store.
  Recipe recipe_;
  Tensor loading_;
};

}  // namespace

UnfilledScope::UnfilledScope() : making_(std::make_shared<Making>(Making{current_making})) {
  current_making = &making_;
}

UnfilledScope::~UnfilledScope() { current_making = making_->outer; }

Variable drawn_parameter(const Shape& shape, DType dtype, std::function<Tensor()> draw) {
  if (current_making == nullptr || !is_floating(dtype) || shape.numel() == 0)
    return parameter(draw());
  const Tensor outline = stand_in(shape, dtype, current_device());
  Variable weight = outline;
  weight.set_stop_gradient(false);
  weight.attributes() = {.is_parameter = true, .persistable = true};
  move_to_store(weight,
                std::make_shared<UnfilledWeight>(
                    weight, outline, UnfilledWeight::Recipe{std::move(draw), *current_making}));
  return weight;
}

void place_unfilled(const Variable& weight, const Placement& placement) {
  UnfilledWeight::Recipe recipe = UnfilledWeight::of(weight).recipe();
  recipe.format = placement.format.value_or(recipe.format);
  Tensor outline = stand_in(weight.shape(), placement.dtype.value_or(weight.dtype()),
                            placement.device.value_or(weight.device()));
  move_to_store(weight,
                std::make_shared<UnfilledWeight>(weight, std::move(outline), std::move(recipe)));
}

Tensor as_value_of(const Variable& weight, Tensor value) {
  value = value.to(weight.device()).to(weight.dtype());
  if (!value.is_exclusive()) value = value.clone();
  return value.to(UnfilledWeight::of(weight).recipe().format);
}

}  // namespace reel::detail

void reel::nn::draw_unfilled(Module& model) {
  for (const Variable& weight : model.parameters()) {
    if (detail::is_unfilled(weight))
      detail::replace_value(weight, detail::UnfilledWeight::of(weight).drawn());
  }
}
