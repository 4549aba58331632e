#include <reel/autograd/gradcheck.h>

#include <cmath>

#include <reel/autograd/engine.h>
#include <reel/autograd/internal/annex.h>
#include <reel/autograd/tracer.h>
#include <reel/base/internal/at_exit.h>
#include <reel/base/internal/fail.h>
#include <reel/tensor/internal/layout.h>
#include <reel/tensor/random.h>

namespace reel {
namespace {

using detail::fail;
using Variables = std::vector<Variable>;
using Function = std::function<Variables(const Variables&)>;

// Row by row: element i of all the outputs together, differentiated by each element of `input`.
using Jacobian = std::vector<std::vector<double>>;

std::vector<double> flatten(const Variables& outputs) {
  std::vector<double> all;
  for (const Variable& output : outputs) {
    for (const double value : output.to_dense().to_vector<double>()) all.push_back(value);
  }
  return all;
}

// With zeros where an output does not depend on an input.
Variables gradients(const Variable& output, const Variables& inputs, Variable seed,
                    bool create_graph) {
  Variables result(inputs.size());
  if (!output.stop_gradient()) {
    result = grad({output}, inputs,
                  {.retain_graph = true,
                   .create_graph = create_graph,
                   .allow_unused = true,
                   .seeds = {std::move(seed)}});
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!result[i].defined())
      result[i] = Tensor::zeros(inputs[i].shape(), DType::f64, inputs[i].device());
  }
  return result;
}

Jacobian jacobian_by_backward(const Variables& outputs, const Variable& input) {
  Jacobian rows;
  for (const Variable& output : outputs) {
    for (int64_t i = 0; i < output.shape().numel(); ++i) {
      const Tensor seed = Tensor::zeros(output.shape(), DType::f64, Device::cpu());
      seed.output_data<double>()[i] = 1;
      rows.push_back(flatten(gradients(output, {input}, seed.to(output.device()), false)));
    }
  }
  return rows;
}

std::vector<double> central_difference(const Function& function, const Variables& inputs,
                                       const Tensor& nudged, int64_t element, double step) {
  // Borrowed, to leave the version alone: the value comes back exactly, so graphs that saved it
  // stay valid.
  const Tensor place =
      Tensor::borrow(const_cast<double*>(static_cast<const double*>(nudged.raw_data())) +
                         detail::Layout(nudged.shape(), nudged.strides()).offset_of(element),
                     {}, {}, DType::f64, {.device = nudged.device()});
  const double x = place.item();
  const auto values_at = [&](double position) {
    const detail::AtExit restore([&] { place.fill(x); });
    place.fill(position);
    return flatten(function(inputs));
  };
  std::vector<double> slopes = values_at(x + step);
  const std::vector<double> below = values_at(x - step);
  if (slopes.size() != below.size()) fail("gradcheck: the output's size depends on the inputs");
  for (size_t i = 0; i < slopes.size(); ++i) slopes[i] = (slopes[i] - below[i]) / (2 * step);
  return slopes;
}

std::string first_failure(const Function& function, const Variables& inputs, int order,
                          const GradcheckOptions& options) {
  const Variables outputs = function(inputs);
  for (size_t index = 0; index < inputs.size(); ++index) {
    if (inputs[index].stop_gradient()) continue;
    const Tensor& input = inputs[index].value();
    const Jacobian rows = jacobian_by_backward(outputs, inputs[index]);
    for (int64_t element = 0; element < input.numel(); ++element) {
      const std::vector<double> slopes =
          central_difference(function, inputs, input, element, options.step);
      if (slopes.size() != rows.size()) fail("gradcheck: the output's size depends on the inputs");
      for (size_t row = 0; row < rows.size(); ++row) {
        const double allowed =
            options.absolute_tolerance + options.relative_tolerance * std::abs(slopes[row]);
        if (std::abs(rows[row][element] - slopes[row]) <= allowed && std::isfinite(allowed))
          continue;
        return fmt::format(
            "order {}: output element {} by element {} of input {}: backward gives "
            "{}, finite differences give {}",
            order, row, element, index, rows[row][element], slopes[row]);
      }
    }
  }
  return {};
}

// The next order is the first order of this function: from the inputs and one seed for each output,
// which are appended to `inputs`, to the gradients.
Function differentiate(const Function& function, Variables& inputs) {
  const auto count = static_cast<std::ptrdiff_t>(inputs.size());
  Generator generator(inputs.size());
  for (const Variable& output : function(inputs)) {
    inputs.push_back(parameter(generator.randn(output.shape(), DType::f64, output.device())));
  }
  return [function, count](const Variables& all) {
    const Variables originals(all.begin(), all.begin() + count);
    Variables varied;
    for (const Variable& input : originals) {
      if (!input.stop_gradient()) varied.push_back(input);
    }
    Variables result;
    auto seed = all.begin() + count;
    for (const Variable& output : function(originals)) {
      for (Variable& gradient : gradients(output, varied, *seed++, true))
        result.push_back(std::move(gradient));
    }
    return result;
  };
}

void require_checkable(const Variables& inputs, const GradcheckOptions& options) {
  if (!(options.step > 0) || !(options.absolute_tolerance >= 0) ||
      !(options.relative_tolerance >= 0) || options.order < 1) {
    fail(
        "gradcheck: got step {}, tolerances {} and {}, and order {}; the step and the order must "
        "be positive, and the tolerances not negative",
        options.step, options.absolute_tolerance, options.relative_tolerance, options.order);
  }
  bool any = false;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) fail("gradcheck: input {} is an undefined Variable", i);
    if (inputs[i].stop_gradient()) continue;
    if (inputs[i].dtype() != DType::f64 || !inputs[i].is_leaf()) {
      fail(
          "gradcheck: input {} is {}, in {}; it must be a leaf, and f64 for finite differences to "
          "be precise",
          i, detail::describe(inputs[i]), inputs[i].dtype());
    }
    detail::require_writable(inputs[i].value(), "gradcheck");
    any = true;
  }
  if (!any) fail("gradcheck: none of the {} inputs needs a gradient", inputs.size());
}

}  // namespace

GradcheckResult gradcheck(const DifferentiableFunction& function, const Variables& inputs,
                          const GradcheckOptions& options) {
  if (!function) fail("gradcheck: the function is empty");
  require_checkable(inputs, options);
  const EnableGrad recording;
  Variables arguments = inputs;
  Function checked = [&](const Variables& values) {
    const Variable output = function(values);
    if (output.dtype() != DType::f64) fail("gradcheck: the output is {}, not f64", output.dtype());
    return Variables{output};
  };
  for (int order = 1;; ++order) {
    std::string failure = first_failure(checked, arguments, order, options);
    if (!failure.empty() || order == options.order) return {std::move(failure)};
    checked = differentiate(checked, arguments);
  }
}

}  // namespace reel
