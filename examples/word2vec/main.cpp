// word2vec as a continuous bag of words with negative sampling: the mean vector of the words around
// a word learns to tell it from random ones. Both tables get sparse gradients and lazy updates.
// On several ranks they are distributed tables.

#include <fmt/format.h>
#include <reel/reel.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <numeric>

#include "../common/command_line.h"
#include "../common/loss_sum.h"
#include "../common/ranks.h"
#include "corpus.h"
#include "sampler.h"

namespace {

using namespace reel;

struct Flags {
  std::string text = "/usr/share/dictd/gcide.dict.dz";
  int epochs = 5;
  int64_t width = 96;
  int64_t min_count = 5;
  uint64_t seed = 0;
  std::vector<std::string> words;
};

class Word2Vec : public nn::Module {
 public:
  // The row after the last word is for padding.
  Word2Vec(int64_t words, int64_t width, bool is_distributed) {
    if (is_distributed) {
      inputs_ = add_parameter("inputs", Ranks::table(words + 1, width, 0.006));
      outputs_ = add_parameter("outputs", Ranks::table(words, width, 0));
    } else {
      inputs_ = add_parameter("inputs", nn::init::uniform({words + 1, width}, -0.01, 0.01));
      outputs_ = add_parameter("outputs", Tensor::zeros({words, width}));
    }
    signs_.value().slice(0, 0, 1).fill(1);
  }

  Variable loss(const Batch& batch) const {
    const Variable context =
        embedding_bag(inputs_, batch.contexts, {.sparse = true, .padding_id = -1});
    const Variable candidates = embedding(outputs_, batch.candidates, {.sparse = true});
    const Variable scores = matmul(candidates, unsqueeze(context, 2));
    return -sum(log(sigmoid(clamp(scores * signs_, -30, 30))));
  }

  Variable unit_vectors() const {
    const NoGrad no_grad;
    const Variable vectors = embedding(inputs_, arange(outputs_.shape()[0]));
    return vectors / norm(vectors, 1, true);
  }

 private:
  Variable inputs_, outputs_;
  Variable signs_ = add_buffer("signs", Tensor::full({1 + Sampler::kNegatives, 1}, -1));
};

Corpus read_corpus(const Flags& flags) {
  Corpus corpus(io::read_text(flags.text), flags.min_count);
  if (corpus.invalid_bytes > 0) {
    fmt::print("note: {} bytes are not UTF-8, and count as spaces\n", corpus.invalid_bytes);
  }
  if (corpus.words.size() < 2) {
    throw Error(
        fmt::format("'{}' has {} words that occur at least {} times; it needs two, so give a "
                    "longer text or a lower --min-count",
                    flags.text, corpus.words.size(), flags.min_count));
  }
  fmt::print("{} words, of which {} are different\n", corpus.text.size(), corpus.words.size());
  return corpus;
}

// Before training, so that a mistyped word does not cost the run.
std::vector<int64_t> words_to_show(const Flags& flags, const Corpus& corpus) {
  std::vector<int64_t> ids;
  for (const std::string& word : flags.words) {
    const std::optional<int64_t> id = corpus.id_of(word);
    if (!id)
      throw Error(fmt::format("'{}' is not a word that occurs at least {} times in the text", word,
                              flags.min_count));
    ids.push_back(*id);
  }
  if (!ids.empty()) return ids;
  for (const char* word : {"king", "horse", "red", "iron", "three", "anger", "ship", "france"}) {
    if (const std::optional<int64_t> id = corpus.id_of(word)) ids.push_back(*id);
  }
  if (ids.empty()) ids = {0, std::ssize(corpus.words) / 2};
  return ids;
}

void print_neighbours(const Corpus& corpus, const Variable& vectors, int64_t id) {
  const Variable own = slice(vectors, 0, id, id + 1);
  const std::vector<float> cosines = linear(own, vectors).value().to_vector<float>();
  std::vector<int64_t> others(cosines.size());
  std::iota(others.begin(), others.end(), 0);
  std::erase(others, id);
  const auto last = others.begin() + std::min<int64_t>(8, std::ssize(others));
  std::ranges::partial_sort(others, last, std::greater(),
                            [&](int64_t other) { return cosines[other]; });
  fmt::print("{}:", corpus.words[id]);
  std::for_each(others.begin(), last,
                [&](int64_t other) { fmt::print(" {}", corpus.words[other]); });
  fmt::print("\n");
}

void run(const Flags& flags, Ranks& ranks, Device device) {
  seed(flags.seed);
  const Corpus corpus = read_corpus(flags);
  const std::vector<int64_t> shown = words_to_show(flags, corpus);
  Sampler sampler(corpus, flags.seed);
  Word2Vec model = [&] {
    const DeviceScope there(device);  // A distributed table cannot be moved.
    return Word2Vec(std::ssize(corpus.words), flags.width, ranks.are_several());
  }();
  std::optional<optim::Optimizer> optimizer =
      ranks.optimizer(model, optim::Adagrad{.initial_accumulator = 0.01},
                      {.lr = 0.2, .sparse = optim::SparseUpdate::lazy});
  if (!optimizer) return;
  const io::Shard shard = ranks.shard();
  const auto own = [&](const Tensor& all) {
    return all.slice(0, shard.rank, INT64_MAX, shard.count);
  };

  for (int epoch = 1; epoch <= flags.epochs; ++epoch) {
    const auto start = std::chrono::steady_clock::now();
    LossSum total;
    int64_t samples = 0;
    for (sampler.start_epoch(); sampler.has_next();) {
      const Batch batch = sampler.next();
      const Variable loss = model.loss({own(batch.contexts), own(batch.candidates)});
      optimizer->minimize(loss * shard.count);  // The ranks take a mean, and this is a sum.
      total.add(loss);
      samples += batch.contexts.shape()[0];
    }
    const double mean_loss = ranks.sum(total.read()) / static_cast<double>(samples);
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    fmt::print("epoch {}  loss {:.4f}  {:.0f} words/s\n", epoch, mean_loss,
               static_cast<double>(corpus.text.size()) / elapsed.count());
    std::fflush(stdout);
  }
  const Variable vectors = model.unit_vectors();
  for (const int64_t id : shown) print_neighbours(corpus, vectors, id);
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  CommandLine line("word2vec", "Learns word vectors from a text, and prints nearest neighbours.");
  line.add_positional("words", flags.words, "Words to print the neighbours of");
  line.add_text("--text", flags.text, "FILE", "UTF-8 text, gzipped or not");
  line.add("--epochs", flags.epochs, "Passes over the text", 1, 1'000'000);
  line.add("--width", flags.width, "Numbers in a word's vector", 1, 4096);
  line.add("--min-count", flags.min_count, "Leave out rarer words", 1, INT32_MAX);
  line.add("--seed", flags.seed, "Seed of the initial vectors and the samples", 0, UINT64_MAX);
  Ranks ranks(line, {"sharded", "servers"});
  return line.run(argc, argv, [&](Device device) { run(flags, ranks, ranks.start(argv, device)); });
}
