// A recommender in the manner of DLRM learns whether a user will like an item. Its tables get
// sparse gradients and row-wise Adagrad. On several ranks they are distributed tables, which start
// from other random numbers. MovieLens is small, so more epochs overfit, and a second rank costs
// more in messages than it saves. With the same flags, a resumed run has an unbroken one's bits.

#include <fmt/format.h>
#include <reel/reel.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "../common/command_line.h"
#include "../common/files.h"
#include "../common/progress_bar.h"
#include "../common/ranks.h"
#include "auc.h"
#include "samples.h"

namespace {

using namespace reel;

struct Flags {
  std::string ratings, tables = "f32", checkpoint;
  double liked = 4;
  int epochs = 3;
  int64_t width = 32, save_every = 500;
  uint64_t seed = 0;
};

class Recommender : public nn::Module {
 public:
  Recommender(std::span<const Field> fields, int64_t width, DType dtype, bool is_distributed)
      : fields_(fields),
        pairs_(add_buffer("pairs", pairs_among(std::ssize(fields) + 1), false)),
        bottom_(add_module("bottom", nn::Sequential(nn::Linear(Samples::kNumbers, 64), relu,
                                                    nn::Linear(64, width), relu))),
        top_(add_module("top", nn::Sequential(nn::Linear(width + pairs_.numel(), 64), relu,
                                              nn::Linear(64, 32), relu, nn::Linear(32, 1)))) {
    constexpr double kStddev = 0.01;
    for (const auto& [name, height, length] : fields) {
      tables_.push_back(
          is_distributed
              ? add_parameter(name, Ranks::table(height, width, kStddev, dtype))
              : add_parameter(name, nn::init::normal({height, width}, 0, kStddev, dtype)));
    }
  }

  Variable logits(const io::Batch& batch) const {
    const Variable dense = bottom_(batch.targets.slice(1, 0, Samples::kNumbers));
    std::vector<Variable> vectors{dense};
    int64_t first = 0;
    for (size_t i = 0; i < tables_.size(); first += fields_[i++].length) {
      const Tensor ids = batch.inputs.slice(1, first, first + fields_[i].length);
      const Variable pooled = embedding_bag(tables_[i], ids, {.sparse = true, .padding_id = 0});
      vectors.push_back(cast(pooled, DType::f32));
    }
    const Variable stacked = stack(vectors, 1);
    const Variable dots = flatten(matmul(stacked, transpose(stacked, 1, 2)), 1);
    return top_(concat({dense, index_select(dots, 1, pairs_)}, 1));
  }

  const std::vector<Variable>& tables() const { return tables_; }
  std::vector<Variable> dense_parameters() const {
    std::vector<Variable> both = bottom_.parameters();
    for (const Variable& weights : top_.parameters()) both.push_back(weights);
    return both;
  }

 private:
  // The places above the diagonal of a flattened square.
  static Tensor pairs_among(int64_t count) {
    return flatten(nonzero(flatten(triu(Tensor::ones({count, count}), 1)))).value();
  }

  std::span<const Field> fields_;
  Variable pairs_;
  nn::Sequential &bottom_, &top_;
  std::vector<Variable> tables_;
};

Tensor labels_of(const io::Batch& batch) {
  return batch.targets.slice(1, Samples::kNumbers, Samples::kNumbers + 1);
}

double held_out_auc(const std::vector<float>& scores, const Samples& samples) {
  return auc(scores, labels_of(samples.held_out).to_vector<float>());
}

// Each rank scores them all, since the ranks must make each lookup together.
std::vector<float> score(const Recommender& model, const io::Batch& all) {
  const NoGrad no_grad;
  std::vector<float> scores;
  for (const io::Batch batch :
       io::DataLoader(all.inputs, all.targets, {.batch_size = 4096, .shuffle = false})) {
    for (const float logit : model.logits(batch).value().to_vector<float>())
      scores.push_back(logit);
  }
  return scores;
}

Samples read_samples(const Flags& flags) {
  const Ratings ratings = read_ratings(flags.ratings);
  Samples samples(ratings, flags.liked);
  const auto likes = std::ranges::count_if(
      ratings.all, [&](const Rating& rating) { return rating.stars >= flags.liked; });
  fmt::print("{} ratings by {} users of {} items in {} genres; {} are at least {}\n",
             ratings.all.size(), ratings.users, ratings.items, ratings.genres, likes, flags.liked);
  return samples;
}

void train(const Flags& flags, Ranks& ranks, Device device) {
  const io::Shard shard = ranks.shard();
  const bool writes = shard.rank == 0;
  if (writes)
    require_writable({{"--checkpoint", flags.checkpoint}}, {{"--ratings", flags.ratings}});
  seed(flags.seed);
  const Samples samples = read_samples(flags);

  const DType dtype = flags.tables == "bf16" ? DType::bf16 : DType::f32;
  Recommender model = [&] {
    const DeviceScope there(device);  // A distributed table cannot be moved.
    return Recommender(samples.fields, flags.width, dtype, ranks.are_several());
  }();
  // A rank that only serves reads no batch.
  io::DataLoader loader(samples.training.inputs, samples.training.targets,
                        {.batch_size = int64_t{256} / shard.count * shard.count,
                         .seed = flags.seed,
                         .shard = {shard.rank % shard.count, shard.count}});
  std::optional<optim::Optimizer> optimizer =
      ranks.optimizer(model, {{model.dense_parameters(), optim::Adam{}, {.lr = 2e-3}},
                              {model.tables(),
                               optim::RowwiseAdagrad{.initial_accumulator = 1e-4},
                               {.lr = 0.05,
                                .sparse = optim::SparseUpdate::lazy,
                                .rounding = optim::StochasticRounding{flags.seed}}}});
  if (!optimizer) return;

  io::Checkpoint checkpoint;
  checkpoint.add("model", model).add("optimizer", *optimizer).add("loader", loader);
  checkpoint.add("ranks", ranks);
  const auto save = [&] {
    if (!flags.checkpoint.empty()) checkpoint.save(flags.checkpoint);
  };
  if (ranks.sum(writes && std::filesystem::exists(flags.checkpoint) ? 1 : 0) > 0) {
    checkpoint.load(flags.checkpoint);
    fmt::print("resuming after step {} of {}\n", optimizer->applied_steps(),
               flags.epochs * loader.size());
  }

  const auto measure = [&] { return held_out_auc(score(model, samples.held_out), samples); };
  while (loader.epoch() < flags.epochs) {
    std::string summary = fmt::format("epoch {}/{}", loader.epoch() + 1, flags.epochs);
    {
      ProgressBar bar(summary, samples.training.inputs.shape()[0], loader.position());
      for (const io::Batch batch : loader) {
        const Variable loss =
            binary_cross_entropy_with_logits(model.logits(batch), labels_of(batch));
        optimizer->minimize(loss);
        bar.advance(batch.inputs.shape()[0] * shard.count, loss);
        if (optimizer->applied_steps() % flags.save_every == 0) save();
      }
      synchronize(device);
      summary += fmt::format("  {:.0f} samples/s", bar.samples_per_second());
    }
    save();
    fmt::print("{}  AUC {:.4f}\n", summary, measure());
    std::fflush(stdout);
  }
  fmt::print("held-out AUC: {:.4f}; with only a bias for each user and item: {:.4f}\n", measure(),
             held_out_auc(samples.baseline, samples));
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("recommend", "Learns from ratings whether a user will like an item.");
  line.add_text("--ratings", flags.ratings, "FILE",
                "CSV with the columns user, item, rating and perhaps timestamp and genres; ./dev "
                "gives MovieLens by default");
  line.make_required("--ratings");
  line.add_positive("--liked", flags.liked, "The lowest rating that counts as a like");
  line.add("--epochs", flags.epochs, "Passes over the training ratings", 1, 1'000'000);
  line.add("--width", flags.width, "Numbers in a row of each table", 1, 4096);
  line.add_choice("--tables", flags.tables, {"f32", "bf16"},
                  "bf16 rounds stochastically, and keeps no f32 copy");
  line.add("--seed", flags.seed, "Seed of the initial weights and of the order of samples", 0,
           UINT64_MAX);
  line.add_checkpoint(flags.checkpoint, flags.save_every, "each epoch");
  Ranks ranks(line, {"sharded", "servers"});
  return line.run(argc, argv,
                  [&](Device device) { train(flags, ranks, ranks.start(argv, device)); });
}
