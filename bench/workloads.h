#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

// What Reel's benchmarks and their libtorch twins share: sizes, inputs and the way they are run.
namespace bench {

/// y = tanh(y * w), over and over; sum; backward.
struct ChainSize {
  int64_t width = 16;
  int links = 500;
};

/// A pass in which one leaf gets a contribution from each of its views.
struct FanInSize {
  int64_t elements;
  bool is_sorted;  ///< Which of Reel's accumulators sums them.
  int contributions = 16;
};

/// Lookups of Zipf ids in a table; backward from given gradients; Adagrad.
struct SparseSize {
  int64_t height = 1'000'000, width = 64;
  int lookups = 8;
  int64_t ids = 4096;
  int batches = 64;  ///< Steps take turns among them, so that their rare rows are not in a cache.
  int64_t bag = 1;   ///< Above 1, the rows of that many ids are summed, and the table starts at 0.
  bool is_bf16 = false;
};
inline constexpr double kAdagradEpsilon = 1e-6;

inline constexpr double kLearningRate = 1e-3;

/// A model's parameters. Each starts uniform within 1 / sqrt(fan) of its centre.
struct Parameters {
  void add(std::vector<int64_t> shape, int64_t fan, float centre = 0);
  /// A weight [outputs, ...] and its bias.
  void add_layer(const std::vector<int64_t>& weight);
  std::vector<float> values(size_t index) const;

  double lr = kLearningRate;
  std::vector<std::vector<int64_t>> shapes = {};
  std::vector<std::array<float, 2>> centres_and_bounds = {};
};

/// One training step: ReLU layers, cross entropy, Adam.
struct MlpSize {
  std::array<int64_t, 4> widths = {784, 256, 128, 10};
  int64_t batch = 64;

  Parameters parameters() const;
};

/// Likewise, after two padded 3 x 3 convolutions, each with a ReLU and a 2 x 2 max pool.
struct CnnSize {
  int64_t side = 28, first = 32, second = 64, hidden = 128, classes = 10, batch = 64;

  Parameters parameters() const;
};

/// A loop of cells at batch 1; the sum of the last state; SGD.
struct LstmSize {
  int64_t width = 64;
  int steps = 32;

  Parameters parameters() const;
};

/// distilgpt2's shapes with drawn weights and no dropout; AdamW.
struct Gpt2Size {
  int64_t vocabulary = 50257, positions = 1024, width = 768, heads = 12, batch = 4, length = 64;
  int layers = 6;
  bool is_bf16 = false;  ///< Under autocast, with `linear` layers and a global-norm clip.

  Parameters parameters() const;
};

/// Llama's blocks, with rotary embeddings and a gated unit; mean squared error; Adam.
struct LlamaSize {
  bool is_bf16;  ///< Under autocast.
  int64_t length = 128, batch = 4, width = 512, heads = 8, hidden = 1376;
  int layers = 2;

  Parameters parameters() const;
  /// [length, width / heads]: the cosines, or the sines with the first half of each row negated.
  std::vector<float> rotations(bool are_sines) const;
};

/// ResNet-18 with channels last; cross entropy; SGD with momentum.
struct ResNetSize {
  bool is_bf16;  ///< Under autocast.
  int64_t batch = 16, side = 224, classes = 1000;
  std::array<int64_t, 8> blocks = {64, 64, 128, 128, 256, 256, 512, 512};

  Parameters parameters() const;
};
inline constexpr double kMomentum = 0.9;

/// One token's logits, in bf16 and with no gradient.
struct DecodeSize {
  int64_t width = 576, vocabulary = 49152;
};

/// One op on a batch of u8 images. That of `any` is a mask with one true element, at its end.
struct BytesSize {
  enum class Op { max, any, sum, argmax, invert, flip };

  Op op;
  std::array<int64_t, 4> shape = {1000, 3, 224, 224};

  /// Of one image, which all repeat. Each is below 255, which the batch's last byte is then set to.
  std::vector<float> image() const;
};

/// Global-norm clip, L2 decay and Adam, on gradients that are already there.
struct OptimSize {
  int tensors;
  int64_t elements;
};
inline constexpr OptimSize kOptimSmall{1000, 256};
inline constexpr OptimSize kOptimLarge{32, 1 << 20};

inline constexpr double kMaxNorm = 1;
inline constexpr double kDecay = 1e-2;

/// The machine's limits: a square product, and a += b on arrays far larger than any cache.
inline constexpr int64_t kPeakGemmSize = 1024;
inline constexpr int64_t kPeakStreamElements = 1 << 25;
inline constexpr double kPeakStreamBytes = 3.0 * sizeof(float) * kPeakStreamElements;

/// The same numbers on both sides, uniform in (-scale, scale).
std::vector<float> numbers(int64_t count, uint32_t seed, float scale = 1);
std::vector<int64_t> labels(int64_t count, int64_t classes);
/// The k-th most frequent id has a chance of about 1 / k. They are scattered over the table.
std::vector<int64_t> zipf_ids(int64_t count, int64_t height, uint32_t seed);

/// Sums up how far `after` is from `before`, in a way that notices signs and positions.
double change(const std::vector<float>& before, const std::vector<float>& after);

class Workload {
 public:
  virtual ~Workload() = default;
  /// What is timed.
  virtual void step() = 0;
  /// Runs a few steps from the fresh state and returns numbers that both sides must agree on.
  virtual std::vector<double> results() = 0;
};

/// One whose results are the losses of its first steps.
class Descent : public Workload {
 public:
  std::vector<double> results() final;

 protected:
  double last_loss = 0;
  bool is_checked = false;  ///< Otherwise a step on a GPU need not wait for its loss.
};

/// How one library makes each workload.
struct Library {
  using Made = std::unique_ptr<Workload>;

  std::string name;
  std::function<void(int)> set_threads;
  std::function<Made(ChainSize)> chain;
  std::function<Made(FanInSize)> fan_in;
  std::function<Made(SparseSize)> sparse_step;
  std::function<Made(MlpSize)> mlp;
  std::function<Made(CnnSize)> cnn;
  std::function<Made(LstmSize)> lstm;
  std::function<Made(Gpt2Size)> gpt2;
  std::function<Made(LlamaSize)> llama;
  std::function<Made(ResNetSize)> resnet18;
  std::function<Made(DecodeSize)> decode;
  std::function<Made(BytesSize)> bytes;
  std::function<Made(OptimSize)> optim;
  std::function<Made(int64_t elements)> peak_read;
  std::function<Made(int64_t size)> peak_gemm;
  std::function<Made(int64_t elements)> peak_stream;
};

template <class Kind>
inline constexpr auto make = [](const auto& size) { return std::make_unique<Kind>(size); };

/// A workload with the least work that one step of it must do, for the share of the machine's peak.
struct Entry {
  std::string name;
  std::function<Library::Made()> make;
  double flops = 0, bytes = 0;
};

/// Registers time/NAME/THREADS and check/NAME with Google Benchmark, and runs its command line.
/// The library's `own` workloads have no twin in the other.
int run(const Library& library, int argc, char** argv, const std::vector<Entry>& own = {});

}  // namespace bench
