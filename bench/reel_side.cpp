// The workloads in Reel, through its public interface. libtorch_side.cpp is the twin.

#include <reel/reel.h>

#include "reel_chain.h"
#include "reel_fused.h"
#include "reel_models.h"
#include "reel_steps.h"
#include "reel_updates.h"

namespace {

using namespace in_reel;

class Decode : public bench::Workload {
 public:
  explicit Decode(bench::DecodeSize size)
      : x_(filled({1, size.width}, 1).to(DType::bf16)),
        weight_(filled({size.vocabulary, size.width}, 2).to(DType::bf16)) {}
  void step() override { linear(x_, weight_); }
  std::vector<double> results() override {
    const Variable logits = cast(linear(x_, weight_), DType::f64);
    return {norm(logits).item(), max(logits).item()};
  }

 private:
  Variable x_, weight_;
};

class Bytes : public bench::Workload {
  using Op = bench::BytesSize::Op;

 public:
  explicit Bytes(const bench::BytesSize& size)
      : op_(size.op),
        x_(Tensor::empty(Shape(size.shape), op_ == Op::any ? DType::boolean : DType::u8)) {
    x_.copy_from(Tensor::from(size.image(), x_.shape().part(1, 4)).to(x_.dtype()));
    x_.reshape({-1}).slice(0, -1, x_.numel()).fill(255);
  }
  void step() override { result(); }
  std::vector<double> results() override {
    const Tensor all = result().value().reshape({-1});
    return all.slice(0, -4, all.numel()).to_vector<double>();
  }

 private:
  Variable result() const {
    switch (op_) {
      case Op::max: return max(x_);
      case Op::any: return any(x_);
      case Op::sum: return sum(x_);
      case Op::argmax: return argmax(x_);
      case Op::invert: return 255 - x_;
      default: return flip(x_, -1);
    }
  }

  Op op_;
  Tensor x_;
};

class PeakGemm : public bench::Workload {
 public:
  explicit PeakGemm(int64_t size) : a_(filled({size, size}, 1)), b_(filled({size, size}, 2)) {}
  void step() override { matmul(a_, b_); }
  std::vector<double> results() override { return {max(matmul(a_, b_)).item()}; }

 private:
  Variable a_, b_;
};

class PeakRead : public bench::Workload {
 public:
  explicit PeakRead(int64_t count) : x_(Tensor::ones({count})) {}
  void step() override { sum(x_); }
  std::vector<double> results() override { return {sum(x_).item()}; }

 private:
  Variable x_;
};

class PeakStream : public bench::Workload {
 public:
  explicit PeakStream(int64_t count) : a_(Tensor::ones({count})), b_(Tensor::ones({count})) {}
  void step() override { dense_add_into(a_, b_); }
  std::vector<double> results() override {
    step();
    return {mean(a_).item()};
  }

 private:
  Tensor a_, b_;
};

// Those that have no twin in libtorch.
std::vector<bench::Entry> own_workloads() {
  std::vector<bench::Entry> entries = fused_workloads();
  entries.push_back({"tables", std::make_unique<Tables<optim::Adagrad>>});
  entries.push_back({"tables_rowwise", std::make_unique<Tables<optim::RowwiseAdagrad>>});
  entries.push_back({"muon", std::make_unique<MatrixStep<optim::Muon>>});
  return entries;
}

}  // namespace

int main(int argc, char** argv) {
  return bench::run(
      {"Reel, " + to_string(instruction_set()), set_num_threads, bench::make<Chain>,
       bench::make<FanIn>, bench::make<SparseStep>, bench::make<Mlp>, bench::make<Cnn>,
       bench::make<Lstm>, bench::make<Gpt2>, bench::make<Llama>, bench::make<ResNet>,
       bench::make<Decode>, bench::make<Bytes>, bench::make<Optim>, bench::make<PeakRead>,
       bench::make<PeakGemm>, bench::make<PeakStream>},
      argc, argv, own_workloads());
}
