// Calls every op with wrong ranks, axes, dtypes, indices and undefined variables. Each call works,
// backward too, or else throws an Error that starts with its name.

#include <filesystem>
#include <fstream>
#include <regex>
#include <set>

#include <reel/optim/adafactor.h>
#include <reel/optim/muon.h>
#include <reel/optim/soap.h>

#include "misuse_calls.h"
#include "trials.h"

namespace reel::test {
namespace {

Variable squares(const Variable& x) { return x * x; }
Variable sum_of_squares(const Variable& x) { return sum(x * x); }

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define BINARY(sign) CALL(operator sign, a.x(), a.x()), CALL(operator sign, a.x(), a.number())

std::vector<Call> basic_calls() {
  return {
      CALL(abs, a.x()),
      CALL(exp, a.x()),
      CALL(log, a.x()),
      CALL(sqrt, a.x()),
      CALL(rsqrt, a.x()),
      CALL(log1p, a.x()),
      CALL(expm1, a.x()),
      CALL(sin, a.x()),
      CALL(cos, a.x()),
      CALL(erf, a.x()),
      CALL(erfc, a.x()),
      CALL(tanh, a.x()),
      CALL(sigmoid, a.x()),
      CALL(relu, a.x()),
      CALL(gelu, a.x()),
      CALL(gelu_tanh, a.x()),
      CALL(silu, a.x()),
      CALL(clone, a.x()),
      CALL(to_dense, a.x()),
      CALL(isnan, a.x()),
      CALL(isinf, a.x()),
      CALL(isfinite, a.x()),
      CALL(bernoulli, a.x()),
      CALL(pow, a.x(), a.x()),
      CALL(floor_divide, a.x(), a.x()),
      CALL(floor_divide, a.x(), a.number()),
      CALL(minimum, a.x(), a.x()),
      CALL(maximum, a.x(), a.x()),
      CALL(leaky_relu, a.x(), a.number()),
      CALL(softplus, a.x(), a.number(), a.number()),
      CALL(clamp, a.x(), a.number(), a.number()),
      CALL(cast, a.x(), a.dtype()),
      CALL(to, a.x(), Device::cpu()),
      CALL(solve, a.x("aa"), a.x("ab")),
      CALL(inverse, a.x("baa")),
      CALL(cholesky, a.x("baa")),
      CALL(logdet, a.x("baa")),
      CALL(where, a.mask(), a.x(), a.x()),
      CALL(masked_fill, a.x(), a.mask(), a.number()),
      CALL(tril, a.x(), a.integer()),
      CALL(triu, a.x(), a.integer()),
      CALL(matmul, a.x(), a.x("da")),
      CALL(linear, a.x(), a.x("ad"), a.optional("a")),
      CALL(sum, a.x(), a.axes(), a.flag()),
      CALL(mean, a.x(), a.axes(), a.flag()),
      CALL(max, a.x(), a.axes(), a.flag()),
      CALL(min, a.x(), a.axes(), a.flag()),
      CALL(norm, a.x(), a.axes(), a.flag()),
      CALL(prod, a.x(), a.axes(), a.flag()),
      CALL(logsumexp, a.x(), a.axes(), a.flag()),
      CALL(argmax, a.x(), a.axes(), a.flag()),
      CALL(argmin, a.x(), a.axes(), a.flag()),
      CALL(any, a.mask(), a.axes(), a.flag()),
      CALL(all, a.mask(), a.axes(), a.flag()),
      CALL(var, a.x(), a.axes(), a.flag(), a.number()),
      CALL(stddev, a.x(), a.axes(), a.flag(), a.number()),
      CALL(vector_norm, a.x(), a.number(), a.axes(), a.flag()),
      CALL(sum_to, a.x(), a.shape()),
      CALL(expand, a.x(), a.shape()),
      CALL(reshape, a.x(), Shape(a.integers())),
      CALL(expand, a.x("a"), Shape(a.integers())),
      CALL(cumsum, a.x(), a.axis()),
      CALL(softmax, a.x(), a.axis()),
      CALL(log_softmax, a.x(), a.axis()),
      CALL(unsqueeze, a.x(), a.axis()),
      CALL(unbind, a.x(), a.axis()),
      CALL(transpose, a.x(), a.axis(), a.axis()),
      CALL(flatten, a.x(), a.axis(), a.axis()),
      CALL(permute, a.x(), a.axes()),
      CALL(squeeze, a.x(), a.axes()),
      CALL(flip, a.x(), a.axes()),
      CALL(slice, a.x(), a.axis(), a.integer(), a.integer(), a.integer()),
      CALL(select, a.x(), a.axis(), a.integer()),
      CALL(split, a.x(), a.integer(), a.axis()),
      CALL(chunk, a.x(), a.integer(), a.axis()),
      CALL(topk, a.x(), a.integer(), a.axis()),
      CALL(split, a.x(), a.integers(), a.axis()),
      CALL(sort, a.x(), a.axis(), a.flag()),
      CALL(concat, a.several(), a.axis()),
      CALL(stack, a.several(), a.axis()),
      CALL(index_select, a.x(), a.axis(), a.indices("a")),
      CALL(gather, a.x(), a.axis(), a.indices()),
      CALL(scatter_add, a.x(), a.axis(), a.indices(), a.x()),
      CALL(pad, a.x(), a.integers(), {static_cast<PadMode>(a.below(4)), a.number()}),
      CALL(one_hot, a.indices(), a.flag() ? std::optional(a.integer()) : std::nullopt),
      CALL(embedding, a.x("ab"), a.indices(), {a.flag(), a.integer()}),
      CALL(embedding_bag, a.x("ab"), a.indices("cd"),
           {static_cast<BagMode>(a.below(3)), a.flag(), a.integer(), a.optional("cd")}),
      CALL(embedding_bag, a.x("ab"), a.indices("c"), a.indices("d"),
           {static_cast<BagMode>(a.below(3)), a.flag()}),
      CALL(conv2d, a.x("abcc"), a.x("dbaa"), a.optional("d"),
           {a.size(), a.size(), a.size(), a.flag() ? 1 : a.integer()}),
      CALL(conv1d, a.x("abc"), a.x("dba"), a.optional("d"),
           {a.integer(), a.integer(), a.integer(), a.flag() ? 1 : a.integer()}),
      CALL(conv_transpose2d, a.x("abcc"), a.x("bdaa"), a.optional("d"),
           {a.size(), a.size(), a.below(2), a.size(), a.flag() ? 1 : a.integer()}),
      CALL(conv3d, a.x("abccc"), a.x("dbaaa"), a.optional("d"),
           {a.box(), a.box(), a.integer(), a.flag() ? 1 : a.integer()}),
      CALL(conv_transpose1d, a.x("abc"), a.x("bda"), a.optional("d"),
           {a.integer(), a.integer(), a.below(2), a.integer(), a.flag() ? 1 : a.integer()}),
      CALL(conv_transpose3d, a.x("abccc"), a.x("bdaaa"), a.optional("d"),
           {a.box(), a.below(2), a.below(2), a.integer(), a.flag() ? 1 : a.integer()}),
      CALL(max_pool3d, a.x("abcdd"), a.box(),
           {a.box(), a.flag() ? 0 : a.box(), a.integer(), a.flag()}),
      CALL(avg_pool3d, a.x("abcdd"), a.box(),
           {a.box(), a.flag() ? 0 : a.box(), a.flag(), a.flag()}),
      CALL(adaptive_avg_pool3d, a.x("abcdd"), a.box()),
      CALL(adaptive_max_pool3d, a.x("abcdd"), a.box()),
      CALL(max_pool2d, a.x("abcd"), a.size(),
           {a.size(), a.flag() ? 0 : a.size(), a.size(), a.flag()}),
      CALL(max_pool1d, a.x("abc"), a.integer(),
           {a.integer(), a.flag() ? 0 : a.integer(), a.integer(), a.flag()}),
      CALL(avg_pool2d, a.x("abcd"), a.size(),
           {a.size(), a.flag() ? 0 : a.size(), a.flag(), a.flag()}),
      CALL(avg_pool1d, a.x("abc"), a.integer(),
           {a.integer(), a.flag() ? 0 : a.integer(), a.flag(), a.flag()}),
      CALL(adaptive_avg_pool2d, a.x("abcd"), a.size()),
      CALL(adaptive_max_pool2d, a.x("abcd"), a.size()),
      CALL(adaptive_avg_pool1d, a.x("abc"), a.integer()),
      CALL(adaptive_max_pool1d, a.x("abc"), a.integer()),
      CALL(layer_norm, a.x(), a.shape("d"), a.optional("d"), a.optional("d"), a.number()),
      CALL(layer_norm, a.x(), a.optional("d"), a.optional("d")),
      CALL(rms_norm, a.x(), a.optional("d"), a.number()),
      CALL(group_norm, a.x("abc"), a.integer(), a.optional("b"), a.optional("b"), a.number()),
      CALL(batch_norm, a.x("abc"), a.x("b"), a.x("b"), a.optional("b"), a.optional("b"),
           {a.flag(), a.number(), a.number()}),
      CALL(attention, a.x("abd"), a.x("acd"), a.x("acb"),
           {a.flag(), a.optional("bc"), a.number(), a.number()}),
      CALL(lstm_cell, a.x("ab"), {a.optional("ac"), a.optional("ac")}, a.gates(4, "cb"),
           a.gates(4, "cc"), a.gates(4, "c")),
      CALL(gru_cell, a.x("ab"), a.optional("ac"), a.gates(3, "cb"), a.gates(3, "cc"),
           a.gates(3, "c"), a.gates(3, "c")),
      CALL(cross_entropy, a.x("ab"), a.indices("a"),
           {a.optional("b"), a.integer(), a.reduction(), a.number()}),
      CALL(cross_entropy, a.x(), a.x(), {.reduction = a.reduction()}),
      CALL(nll_loss, a.x("abc"), a.indices("ac"), {a.optional("b"), a.integer(), a.reduction()}),
      CALL(binary_cross_entropy_with_logits, a.x(), a.x(),
           {a.optional("d"), a.reduction(), a.optional("d")}),
      CALL(mse_loss, a.x(), a.x(), a.reduction()),
      CALL(l1_loss, a.x(), a.x(), a.reduction()),
      CALL(huber_loss, a.x(), a.x(), a.reduction(), a.number()),
      CALL(kl_div, a.x(), a.x(), a.reduction(), a.flag()),
      CALL(dropout, a.x(), a.number(), a.flag()),
      CALL(multinomial, Tensor::ones(a.shape("ab")), a.integer(), a.flag()),
      CALL(randint, a.integer(), a.integer(), a.shape()),
      {"fuse",
       [](Arguments& a) {
         const auto scaled = [&](auto x) { return exp(x) * a.number(); };
         return results_of(fuse(scaled)(a.x()));
       }},
      CALL(jacobian, squares, a.x("ab")),
      CALL(hessian, sum_of_squares, a.x("a")),
      CALL(vjp, squares, a.x(), a.x()),
      CALL(jvp, squares, a.x(), a.x()),
      CALL(hvp, sum_of_squares, a.x(), a.x()),
      CALL(in_place::exp, a.x()),
      CALL(in_place::tanh, a.x()),
      CALL(in_place::sigmoid, a.x()),
      CALL(in_place::relu, a.x()),
      CALL(in_place::clamp, a.x(), a.number(), a.number()),
      CALL(in_place::copy, a.x(), a.x()),
      CALL(in_place::fill, a.x(), a.number()),
      CALL(multinomial, a.x("ab"), a.integer(), a.flag()),
      BINARY(+),
      BINARY(-),
      BINARY(*),
      BINARY(/),
      BINARY(==),
      BINARY(!=),
      BINARY(<),
      BINARY(<=),
      BINARY(>),
      BINARY(>=),
      BINARY(+=),
      BINARY(-=),
      BINARY(*=),
      BINARY(/=),
      CALL(operator&, a.mask(), a.mask()),
      CALL(operator|, a.mask(), a.mask()),
      CALL(operator^, a.mask(), a.mask()),
      CALL(operator~, a.mask()),
      CALL(operator-, a.x()),
  };
}

std::vector<Call> calls() {
  std::vector<Call> all = basic_calls();
  for (const auto& more : {indexing_calls(), shape_calls(), math_calls(), linalg_calls(),
                           vision_calls(), sequence_calls()})
    all.insert(all.end(), more.begin(), more.end());
  return all;
}

TEST(Trials, MisuseCoversEveryOp) {
  std::set<std::string> tried;
  for (const Call& call : calls())
    tried.insert(std::regex_replace(call.name, std::regex("in_place::| "), ""));
  const std::regex declaration(R"(^(?:Variable|Tensor|void|[A-Z]\w+|std::vector\S+) ([^ (]+)\()");
  int declared = 0;
  for (const auto& file : std::filesystem::directory_iterator(source_folder() + "/ops")) {
    if (file.path().extension() != ".h" || file.path().stem() == "fuse") continue;
    std::ifstream lines(file.path());
    std::smatch match;
    for (std::string line; std::getline(lines, line);) {
      if (!std::regex_search(line, match, declaration)) continue;
      EXPECT_TRUE(tried.contains(match[1])) << line;
      ++declared;
    }
  }
  EXPECT_GT(declared, 150);
}

// An operator goes by a word, such as "add", and a formula by the op in it. A shape that no tensor
// can have is its own fault.
bool names_the_op(const std::string& message, const std::string& call) {
  if (call.starts_with("operator") || call == "fuse") return message.find(": ") < 20;
  return message.starts_with(call.substr(call.rfind(':') + 1)) || message.starts_with("Shape: ");
}

TEST(Trials, MisuseIsAnErrorThatNamesTheOp) {
  const auto seeds = static_cast<uint32_t>(trial_size(100, 5000));
  int64_t refused = 0;
  for (const Call& call : calls()) {
    int64_t accepted = 0;
    for (uint32_t seed = 0; seed < seeds; ++seed) {
      Arguments arguments(seed);
      Variables results;
      try {
        results = call.run(arguments);
        ++accepted;
      } catch (const Error& error) {
        EXPECT_TRUE(names_the_op(error.what(), call.name))
            << "seed " << seed << ": " << error.what();
        ++refused;
      } catch (const std::exception& other) {
        ADD_FAILURE() << call.name << ", seed " << seed << ": " << other.what();
      }
      for (const Variable& result : results) {
        // A broadcast view can be far larger than any memory.
        if (result.stop_gradient() || result.shape().numel() > 1 << 20) continue;
        EXPECT_NO_THROW(sum(result).backward({.retain_graph = true}))
            << call.name << ", seed " << seed;
      }
    }
    EXPECT_GT(accepted, 0) << call.name << " never got past its checks";
  }
  report("calls", std::ssize(calls()) * seeds);
  report("of which refused", refused);
}

// It takes two steps that leave finite values, or else throws an Error and leaves them as they
// were.
template <class Rule>
void misuse_rule(Rule (*draw)(Arguments& a)) {
  int64_t accepted = 0;
  for (uint32_t seed = 0; seed < trial_size(100, 5000); ++seed) {
    SCOPED_TRACE(testing::Message() << Rule::name << ", seed " << seed);
    Arguments a(seed);
    const Variable p = a.x();
    if (!p.is_dense()) continue;
    Tensor before = p.value().clone();
    try {
      optim::Options options{.lr = a.number(),
                             .sparse = static_cast<optim::SparseUpdate>(a.below(2))};
      if (a.flag()) options.rounding.emplace();
      optim::Optimizer optimizer({p}, draw(a), options);
      const auto training = optimizer.training();
      for (int step = 0; step < 2; ++step) {
        before = p.value().clone();
        const bool is_sparse = p.rank() == 2 && a.flag();
        optimizer.minimize(sum(is_sparse ? embedding(p, a.indices("a"), {.sparse = true}) : p) *
                           a.number());
        optimizer.applied_steps();
        EXPECT_NE(all(isfinite(p)).item(), 0);
      }
      ++accepted;
    } catch (const Error&) {
      EXPECT_TRUE(near(p, values_of(before)));
    }
  }
  EXPECT_GT(accepted, 0) << Rule::name << " never got past its checks";
}

TEST(Trials, MisuseOfARuleChangesNothing) {
  using namespace optim;
  misuse_rule(+[](Arguments& a) { return RowwiseAdagrad{a.number(), a.number()}; });
  misuse_rule(
      +[](Arguments& a) { return Adam8bit{a.number(), a.number(), a.number(), a.number()}; });
  misuse_rule(+[](Arguments& a) {
    return ScheduleFreeAdamW{a.number(), a.number(), a.number(), a.number()};
  });
  misuse_rule(+[](Arguments& a) {
    return Muon{.momentum = a.number(),
                .weight_decay = a.number(),
                .ns_steps = a.axis(),
                .epsilon = a.number()};
  });
  misuse_rule(+[](Arguments& a) {
    return Adafactor{-a.number(), a.number(), a.number(), 2 * a.number(), a.number()};
  });
  misuse_rule(+[](Arguments& a) {
    return SOAP{a.number(), a.number(),  a.number(), a.number(),
                a.number(), a.integer(), a.integer()};
  });
}

}  // namespace
}  // namespace reel::test
