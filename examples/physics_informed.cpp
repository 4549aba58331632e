// A physics-informed network. It solves u'' = -u on [0, 2] with u(0) = 0 and u'(0) = 1, whose
// answer is the sine. Adam finds a rough solution, and LBFGS refines it.

#include <reel/reel.h>

#include <cstdio>

int main() {
  using namespace reel;
  nn::Sequential net(nn::Linear(1, 32), nn::Tanh(), nn::Linear(32, 1));
  net.to(DType::f64);  // LBFGS goes below what f32 can resolve.

  // The input needs a gradient before the net sees it. With several coordinates, make each a
  // Variable and `concat` them: `grad` by a column that is sliced out afterwards finds no path.
  Variable t = linspace(0, 2, 41, DType::f64).reshape({-1, 1});
  t.set_stop_gradient(false);
  // Each row depends on its own t alone, so the gradient of the sum holds each derivative. The
  // loss can be differentiated through it only with `create_graph`.
  const auto by_t = [&](const Variable& y) { return grad(sum(y), t, {.create_graph = true}); };
  const auto loss = [&] {
    const Variable u = net(t);
    const Variable slope = by_t(u);
    const Variable at_start = pow(select(u, 0, 0), 2) + pow(select(slope, 0, 0) - 1, 2);
    return mean(pow(by_t(slope) + u, 2)) + sum(at_start);
  };
  const auto error = [&] { return max(abs(net(t) - sin(t))).item(); };

  optim::Optimizer adam(net.parameters(), optim::Adam{},
                        {.lr = optim::CosineAnnealing{0.02, 2000}});
  for (int step = 0; step < 2000; ++step) adam.minimize(loss(), {t});  // t gets no gradient.
  const double rough = error();

  // The tolerances are absolute, and Adam has left the loss near 1e-6 already.
  optim::LBFGS lbfgs(net.parameters(), {.tolerance_grad = 0, .tolerance_change = 0});
  for (int call = 0; call < 150; ++call) lbfgs.minimize(loss);

  std::printf("The error is %.1e after Adam, and %.1e after LBFGS.\n", rough, error());
  return rough < 0.01 && error() < rough / 100 ? 0 : 1;
}
