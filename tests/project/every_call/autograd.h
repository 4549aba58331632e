#pragma once

#include <reel/reel.h>

#include <ostream>

#include "yields.h"

namespace autograd_calls {

using namespace reel;

[[gnu::used]] inline void variables(const Tensor& t, const SelectedRows& rows, std::ostream& out) {
  Variable x = t;
  const Variable sparse = rows;
  yields<Variable>(Variable(), parameter(t), parameter(t, "w"), x.detach(), x.grad());
  yields<bool>(x.defined(), x.is_dense(), x.is_sparse(), x.is_leaf(), x.stop_gradient(),
               x.is_exclusive());
  yields<Tensor>(x.value(), x.to_dense());
  yields<SelectedRows>(sparse.selected_rows());
  yields<Shape>(x.shape());
  yields<DType>(x.dtype());
  yields<Device>(x.device());
  yields<double>(x.item());
  x.set_stop_gradient(false);
  x.set_grad(t);
  x.clear_grad();
  x.retain_grad();
  out << x << to_string(x);

  x.attributes() = {.name = "w",
                    .is_parameter = true,
                    .trainable = true,
                    .persistable = true,
                    .need_clip = false,
                    .is_distributed = false,
                    .do_model_average = false,
                    .lr_scale = 0.1,
                    .is_embedding = true};
  yields<Attributes>(sparse.attributes());
  x.set_property("uses", 1);
  yields<int*>(x.property<int>("uses"));
  yields<bool>(x.remove_property("uses"));
}

[[gnu::used]] inline void gradient_hooks(Variable& x, const GradientHook& hook,
                                         const ReduceHook& reduce, const ForwardHook& forward) {
  yields<HookHandle>(HookHandle(), x.register_hook(hook), x.register_reduce_hook(reduce));
  x.register_hook([](const Variable& grad) { return grad * 2; });
  x.register_hook([](const Variable& /*grad*/) { at_end_of_pass([] {}); });
  HookHandle handle = x.register_reduce_hook([](Variable& leaf) { leaf.clear_grad(); });
  yields<bool>(handle.remove());
  yields<Variable>(forward(x, x));
}

[[gnu::used]] inline void passes(const Variable& x, const Variable& y) {
  const BackwardOptions options{
      .retain_graph = true, .create_graph = true, .accumulator = Accumulator::sorted};
  y.backward();
  y.backward(options);
  backward({y, y});
  backward({y}, {x}, options);
  const GradOptions of_grad{.retain_graph = true,
                            .create_graph = true,
                            .allow_unused = true,
                            .seeds = {x},
                            .no_grad_vars = {x},
                            .accumulator = Accumulator::eager};
  yields<std::vector<Variable>>(grad({y}, {x}), grad({y}, {x}, of_grad));
  yields<Variable>(grad(y, x), grad(y, x, of_grad));
  yields<int>(x.rank());
  yields<int64_t>(x.numel());
  yields<Tensor>(x.detach().value());
  yields<SelectedRows>(x.detach().selected_rows());
  yields<Variable>(recompute([](const Variable& a, const Variable& b) { return a * b; }, x, y));

  const DifferentiableFunction function = [](const std::vector<Variable>& in) { return in[0]; };
  const GradcheckOptions of_check{
      .step = 1e-5, .absolute_tolerance = 1e-4, .relative_tolerance = 1e-3, .order = 2};
  const GradcheckResult result = gradcheck(function, {x}, of_check);
  if (!gradcheck(function, {x})) yields<std::string>(result.failure);
}

[[gnu::used]] inline void accumulators(const Variable& x) {
  EagerGradientAccumulator eager;
  SortedGradientAccumulator sorted;
  GradientAccumulator& either = eager;
  either.expect();
  either.expect(2);
  eager.sum_grad(x, 1);
  eager.sum_grad(x, 2, true);
  sorted.sum_grad(x, 1);
  sorted.sum_grad(x, 2, true);
  yields<uint64_t>(either.expected(), either.arrived());
  yields<bool>(either.is_complete());
  yields<Variable>(eager.finish(), sorted.finish());
}

[[gnu::used]] inline void scopes(const Variable& x) {
  const NoGrad off;
  const EnableGrad on;
  const Autocast usual;
  const Autocast narrow(DType::f16);
  const RoleScope role(OpRole::loss);
  const TagScope tag("encoder");
  const DetectAnomalies anomalies;
  yields<bool>(is_recording());
  yields<DType>(autocast_dtype());
  yields<Variable>(autocast(x));
}

[[gnu::used]] inline void traces(const Variable& x) {
  Trace trace;
  yields<std::vector<OpRecord>>(trace.records(), trace.with_role(OpRole::forward),
                                trace.with_tag("encoder"), trace.with_parameter("w"));
  const OpRecord& record = trace.records()[0];
  yields<OpRole>(record.role, OpRole::backward, OpRole::optimize, OpRole::lr_schedule, OpRole::rpc,
                 OpRole::dist);
  yields<std::vector<std::string>>(record.tags, record.parameters);
  yields<std::vector<std::string>>(record.methods);
  yields<double>(record.start, record.seconds);
  yields<Device>(record.device);
  yields<std::string>(record.type, to_string(record.role), time_table(trace.records()),
                      to_chrome_trace(trace.records()), to_dot({x}));
  trace.clear();
}

template <Precision Mode>
struct OwnOp {
  static constexpr const char* name = "own";
  static constexpr Precision precision = Mode;
  static constexpr bool is_view = false, takes_sparse_grad = true;

  static Tensor forward(const Tensor& a, const Tensor& b) { return dense_add(a, b); }
  static void forward_in_place(const Tensor& a, const Tensor& b) { dense_add_into(a, b); }

  static void save(SaveContext& tape) {
    if (tape.needs_grad(0)) tape.save_input(1);
    tape.save_output();
  }

  static void backward(BackwardContext& pass) {
    yields<Variable>(pass.grad(), pass.input(1), pass.output());
    yields<Tensor>(pass.input_value(1), pass.output_value());
    yields<Shape>(pass.input_shape(0));
    yields<DType>(pass.input_dtype(0));
    yields<int>(pass.input_count());
    yields<const Tensor*>(pass.partial_sum(0));
    if (pass.needs_grad(0)) pass.send(0, pass.take_grad());
  }
};

struct OwnOpOfMany {
  static constexpr const char* name = "own_of_many";
  static Tensor forward(std::span<const Tensor> terms) { return dense_sum(terms); }
  static void backward(BackwardContext& pass) { pass.send(0, pass.grad()); }
};

struct OwnOpOfTwoOutputs {
  static constexpr const char* name = "own_of_two_outputs";
  static std::array<Tensor, 2> forward(const Tensor& x) { return {x.clone(), x.clone()}; }
  static void save(SaveContext& tape) { tape.save_output(1); }
  static void backward(BackwardContext& pass) {
    yields<Variable>(pass.grad(0), pass.output(1));
    yields<Tensor>(pass.output_value(1));
    pass.send(0, pass.take_grad(1));
  }
};

[[gnu::used]] inline void own_ops(const Variable& x, const std::vector<Variable>& many) {
  yields<Precision>(Precision::same, Precision::high, Precision::first);
  yields<Variable>(run_op(OwnOp<Precision::low>{}, x, x), run_op(OwnOpOfMany{}, many));
  yields<std::array<Variable, 2>>(run_op(OwnOpOfTwoOutputs{}, x));
  run_in_place(OwnOp<Precision::low>{}, x, x);
}

struct Progress {
  void list_state(State& state) { yields<int64_t>(state.add_count("steps", steps)); }

  int64_t steps = 0;
};
static_assert(Stateful<Progress>);

[[gnu::used]] inline void own_state(State& state, const Variable& x, Generator& generator,
                                    int& whole, double& real, std::string& text) {
  Progress progress;
  std::vector<float> numbers;
  std::vector<Tensor> tensors;
  std::vector<Progress> list;
  std::map<std::string, Progress> map;
  state.add("tensor", x.value());
  state.add("variable", x);
  state.add("variables", std::vector{x});
  state.add("generator", generator);
  state.add("text", text);
  state.add("object", progress);
  state.add("numbers", numbers);
  state.add("tensors", tensors);
  state.add("list", list);
  state.add("map", map);
  yields<int>(state.add("whole", whole), state.add("bounded", whole, 0, 9));
  yields<double>(state.add("real", real), state.add("share", real, 0, 1));
  state.add_part("part", [&] { state.add("text", text); });
  state.add_whole("together", [&] { state.add("text", text); });
  state.on_load([] {});
  yields<bool>(state.is_loading(), state.holds("text", /*is_needed=*/true));
  yields<std::vector<std::string>>(state.names_for({x}));
}

[[gnu::used]] inline void load_reports(const LoadReport& report) {
  const LoadReport::Misfit& misfit = report.misfits[0];
  yields<std::string>(report.missing[0], report.extra[0], misfit.name, misfit.reason,
                      to_string(report));
  yields<bool>(report.empty());
}

}  // namespace autograd_calls
