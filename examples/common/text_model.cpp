#include "text_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "progress_bar.h"

using namespace reel;

namespace {

io::Batch all_windows(const Tensor& tokens, int64_t length, int64_t batch_size) {
  const int64_t count = (tokens.numel() - 1) / length;
  if (count < batch_size) {
    throw Error(fmt::format("the text has {} tokens; a batch of {} windows of {} needs {}",
                            tokens.numel(), batch_size, length, batch_size * length + 1));
  }
  const auto from = [&](int64_t first) {
    return tokens.slice(0, first, first + count * length).reshape({count, length});
  };
  return {from(0), from(1)};
}

io::Batch windows_at(const io::Batch& all, const std::vector<int64_t>& rows) {
  const Tensor ids = Tensor::from(rows, {std::ssize(rows)});
  return {take_rows(all.inputs, ids), take_rows(all.targets, ids)};
}

io::DataLoader shuffled(const io::Batch& windows, int64_t batch_size, uint64_t seed,
                        io::Shard shard = {}) {
  return {windows.inputs,
          windows.targets,
          {.batch_size = batch_size, .seed = seed, .drop_last = true, .shard = shard}};
}

}  // namespace

io::DataLoader windows_of(const Tensor& tokens, int64_t length, int64_t batch_size, uint64_t seed) {
  return shuffled(all_windows(tokens, length, batch_size), batch_size, seed);
}

SplitWindows split_windows_of(const Tensor& tokens, int64_t length, int64_t batch_size,
                              uint64_t seed, io::Shard shard) {
  const io::Batch all = all_windows(tokens, length, batch_size);
  const int64_t count = all.inputs.shape()[0];
  const int64_t held = std::min<int64_t>(8, count / 10 / batch_size) * batch_size;
  std::vector<int64_t> kept;
  std::vector<int64_t> apart;
  std::vector<io::Batch> held_out;
  for (int64_t row = 0; row < count; ++row) {
    const bool is_held_out = (row + 1) * held / count > row * held / count;
    (is_held_out ? apart : kept).push_back(row);
    if (std::ssize(apart) < batch_size) continue;
    const int64_t share = batch_size / shard.count;
    const auto first = apart.begin() + shard.rank * share;
    held_out.push_back(windows_at(all, {first, first + share}));
    apart.clear();
  }
  return {shuffled(windows_at(all, kept), batch_size, seed, shard), std::move(held_out)};
}

void train_for(int64_t steps, io::DataLoader& loader,
               const std::function<Variable(const io::Batch&)>& step,
               const std::function<std::string()>& more_figures, int64_t done) {
  const int64_t steps_per_line = (steps + 9) / 10;
  auto batch = loader.begin();
  while (done < steps) {
    const int64_t count = std::min(steps_per_line - done % steps_per_line, steps - done);
    done += count;
    std::string line = fmt::format("step {}/{}", done, steps);
    {
      ProgressBar bar(line, count, 0, "steps");
      for (int64_t i = 0; i < count; ++i, ++batch) {
        if (batch == io::DataLoader::end()) batch = loader.begin();
        bar.advance(1, step(*batch));
      }
      line += bar.figures();
    }
    if (more_figures) line += more_figures();
    fmt::print("{}\n", line);
    std::fflush(stdout);
  }
}

int64_t draw_token(const Variable& logits, double temperature) {
  const auto [likeliest, tokens] = topk(logits, std::min<int64_t>(40, logits.shape()[0]));
  return take_rows(tokens, multinomial(softmax(cast(likeliest, DType::f64) / temperature, 0), 1))
      .to_vector<int64_t>()[0];
}
