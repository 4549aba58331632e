// For event_log.py: `event_log_run FOLDER RUN FIRST END` logs those steps, and waits to be killed.

#include <reel/io/event_log.h>
#include <reel/reel.h>

#include <iostream>

int main(int count, char** arguments) {  // NOLINT(bugprone-exception-escape)
  using namespace reel;
  if (count != 5) return 2;
  const io::EventLog log(arguments[1]);
  int64_t step = std::stoi(arguments[3]);
  Variable w = parameter(Tensor::ones({2}));
  w.register_reduce_hook(io::log_gradient(log, "w", [&] { return step; }, {.every = 1}));

  for (; step < std::stoi(arguments[4]); ++step) {
    const double value = 100 * std::stod(arguments[2]) + static_cast<double>(step);
    log.scalar("loss", value, step);
    log.scalar("<b>é\"\n/x", value, step);
    log.histogram("squares", arange(1000) * arange(1000), step);
    for (const std::string mode : {"L", "RGB", "RGBA"})
      log.image(mode, arange(std::ssize(mode) * 35).reshape({-1, 5, 7}).to(DType::u8), step);
    w.clear_grad();
    for (int half = 0; half < 2; ++half) sum(w * (value / 2)).backward();
  }
  std::cout << "logged\n" << std::flush;
  std::cin.get();
}
