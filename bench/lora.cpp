// Reel's side of lora.py: bench_lora MODEL WORK f32|bf16. WORK holds a batch and the first adapter.
// For each line of input it takes a step, and prints its seconds and its loss.

#include <chrono>
#include <cstdio>
#include <exception>

#include "../examples/finetune/model.h"

using namespace llama;

int main(int argc, char** argv) try {
  if (argc != 4) throw Error("usage: bench_lora MODEL WORK f32|bf16");
  const DType dtype = std::string(argv[3]) == "bf16" ? DType::bf16 : DType::f32;
  nn::StateDict work = io::load_safetensors(argv[2]);
  const Tensor windows = work.extract("windows").mapped();
  const io::Batch batch{windows.slice(1, 0, -1), windows.slice(1, 1, INT64_MAX)};
  const int64_t rank = work.begin()->second.shape()[0];

  Model model = load_model(argv[1], read_config(argv[1]), dtype, Device::cpu());
  nn::add_lora(model, adapted_layers(), lora_of_rank(rank));
  nn::load_lora_state_dict(model, work);
  optim::Optimizer optimizer(nn::lora_parameters(model), optim::Adam{},
                             {.lr = 1e-4, .clip = optim::ClipByGlobalNorm{1}});
  const Autocast precision(dtype);
  while (std::getchar() == '\n') {
    const auto start = std::chrono::steady_clock::now();
    const Variable loss = model.loss(batch);
    optimizer.minimize(loss);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::printf("%.6f %.6f\n", taken.count(), loss.item());
    std::fflush(stdout);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "bench_lora: %s\n", error.what());
  return 1;
}
