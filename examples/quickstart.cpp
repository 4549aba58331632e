#include <reel/reel.h>

#include <cstdio>

int main() {
  using namespace reel;
  const Tensor x = Tensor::randn({512, 2});
  const Tensor labels = argmax(x * x, 1);  // Which coordinate is further from zero?

  nn::Sequential model(nn::Linear(2, 32), relu, nn::Linear(32, 2));
  optim::Optimizer optimizer(model.parameters(), optim::Adam{}, {.lr = 0.01});

  for (int step = 1; step <= 200; ++step) {
    const Variable loss = cross_entropy(model(x), labels);
    loss.backward();
    optimizer.step();
    optimizer.clear_grad();
    if (step % 50 == 0) std::printf("step %d: loss %.3f\n", step, loss.item());
  }
}
