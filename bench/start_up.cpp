// A small program, to be timed from outside: it takes one training step, and prints what Linux
// knows of its memory.

#include <reel/reel.h>

#include <fstream>
#include <iostream>

int main() {
  using namespace reel;
  const Tensor x = Tensor::randn({512, 2});
  nn::Sequential model(nn::Linear(2, 32), relu, nn::Linear(32, 2));
  optim::Optimizer optimizer(model.parameters(), optim::Adam{});
  optimizer.minimize(cross_entropy(model(x), argmax(x, 1)));
  std::cout << std::ifstream("/proc/self/status").rdbuf();
}
