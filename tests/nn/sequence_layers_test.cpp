// Transformer layers, EmbeddingBag, ModuleDict and the cache of keys and values.

#include "support/support.h"

namespace reel::test {
namespace {

// The tensors of tools/golden/sequence_modules.py under a prefix.
nn::StateDict sequence_record(const std::string& prefix) {
  static const nn::StateDict all =
      io::load_safetensors(source_folder() + "/tests/golden/sequence_modules.safetensors");
  nn::StateDict found;
  for (const auto& [name, value] : all) {
    if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), value);
  }
  return found;
}

void expect_pytorchs_gradients(const std::string& name, nn::Module& module,
                               const std::function<Variable(const Variables&)>& call) {
  SCOPED_TRACE(name);
  const nn::StateDict record = sequence_record(name + '.');
  module.load_state_dict(sequence_record(name + ".state."));
  std::vector<nn::NamedParameter> learned = module.named_parameters();
  Variables inputs;
  for (const auto& [key, input] : sequence_record(name + ".input.")) {
    inputs.push_back(is_floating(input.dtype()) ? parameter(input) : Variable(input));
    if (is_floating(input.dtype())) learned.push_back({key, inputs.back()});
  }
  const Variable output = call(inputs);
  ASSERT_EQ(output.shape(), record.at("output").shape());
  EXPECT_TRUE(near(output, values_of(record.at("output")), 1e-5, 1e-5));
  sum(output * record.at("seed").to(output.device())).backward();
  for (const auto& [key, value] : learned)
    EXPECT_TRUE(near(value.grad(), values_of(record.at("gradient." + key)), 1e-5, 1e-5)) << key;
}

constexpr nn::TransformerOptions kPlainTransformer{.dim_feedforward = 5, .dropout = 0};
constexpr nn::TransformerOptions kOtherTransformer{.dim_feedforward = 5,
                                                   .activation = gelu,
                                                   .layer_norm_eps = 1e-2,
                                                   .batch_first = true,
                                                   .norm_first = true,
                                                   .bias = false};

TEST(TransformerLayers, EncodersMatchPyTorch) {
  nn::TransformerEncoderLayer plain(4, 2, kPlainTransformer);
  expect_pytorchs_gradients("encoder", plain, [&](const Variables& x) { return plain(x[0]); });
  auto other = nn::deep_copy(nn::TransformerEncoderLayer(4, 2, kOtherTransformer));
  other.eval();
  expect_pytorchs_gradients("masked_encoder", other, [&](const Variables& x) {
    return other(x[0], {.key_padding_mask = x[1], .causal = true});
  });
}

TEST(TransformerLayers, DecodersMatchPyTorch) {
  nn::TransformerDecoderLayer plain(4, 2, kPlainTransformer);
  expect_pytorchs_gradients("decoder", plain,
                            [&](const Variables& x) { return plain(x[0], x[1]); });
  auto other = nn::deep_copy(nn::TransformerDecoderLayer(4, 2, kOtherTransformer));
  other.eval();
  expect_pytorchs_gradients("masked_decoder", other, [&](const Variables& x) {
    return other(x[0], x[1], {.causal = true}, {.key_padding_mask = x[3], .attn_mask = x[2]});
  });
}

TEST(TransformerLayers, DropEachBranchInTraining) {
  const nn::TransformerOptions options{.dim_feedforward = 5, .dropout = 1, .norm_first = true};
  const Tensor x = Generator(1).randn({3, 4});
  EXPECT_TRUE(same_bits(nn::TransformerEncoderLayer(4, 2, options)(x), x));
  EXPECT_TRUE(same_bits(nn::TransformerDecoderLayer(4, 2, options)(x, x), x));
}

TEST(TransformerLayers, RunHooksInACallWithMasksAndThenForgetThem) {
  nn::TransformerEncoderLayer layer(4, 2, kPlainTransformer);
  nn::TransformerEncoderLayer other = nn::deep_copy(layer);
  const Tensor x = Generator(1).randn({3, 4});
  const Variable unmasked = layer(x);
  const Variable masked = layer(x, {.causal = true});
  Variable in_the_hook;
  layer.register_forward_pre_hook([&](const Variable& input) { in_the_hook = other(input); });
  EXPECT_TRUE(same_bits(layer(x, {.causal = true}), masked));
  EXPECT_TRUE(same_bits(in_the_hook, unmasked));
  EXPECT_TRUE(same_bits(layer(x), unmasked));
}

TEST(TransformerLayers, TakeHalves) {
  nn::TransformerDecoderLayer layer(4, 2, kPlainTransformer);
  const Tensor x = Generator(1).randn({3, 4});
  const Values exact = values_of(layer(x, x));
  {
    const Autocast mixed;
    EXPECT_TRUE(near(layer(x, x), exact, 0, 0.1));
  }
  layer.to(DType::f16);
  EXPECT_TRUE(near(layer(x.to(DType::f16), x.to(DType::f16)), exact, 0, 0.02));
}

TEST(TransformerLayers, RefuseBadOptions) {
  using Encoder = nn::TransformerEncoderLayer;
  EXPECT_ERROR(Encoder(4, 3), "TransformerEncoderLayer", "4 and 3 heads");
  EXPECT_ERROR(Encoder(4, 2, {.dim_feedforward = 0}), "dim_feedforward is 0");
  EXPECT_ERROR(Encoder(4, 2, {.activation = nullptr}), "activation is null");
  EXPECT_ERROR(nn::TransformerDecoderLayer(4, 2, {.dropout = 2}), "TransformerDecoderLayer");
  EXPECT_ERROR(Encoder(4, 2, kPlainTransformer)(Tensor::ones({3, 5})), "self_attn: ", "[3, 5]");
}

TEST(EmbeddingBagLayer, MatchesPyTorch) {
  nn::EmbeddingBag means(5, 3, {.padding_id = 0});
  EXPECT_TRUE(near(select(means.weight(), 0, 0), {0, 0, 0}));
  expect_pytorchs_gradients("mean_bags", means, [&](const Variables& x) { return means(x[0]); });
  nn::EmbeddingBag largest(5, 3, {.mode = BagMode::max});
  expect_pytorchs_gradients("max_bags", largest,
                            [&](const Variables& x) { return largest(x[0], x[1].value()); });
  nn::EmbeddingBag sums(5, 3, {.mode = BagMode::sum, .sparse = true, .include_last_offset = true});
  int calls = 0;
  sums.register_forward_pre_hook([&](const Variable& /*ids*/) { ++calls; });
  expect_pytorchs_gradients("weighted_bags", sums,
                            [&](const Variables& x) { return sums(x[0], x[1].value(), x[2]); });
  EXPECT_TRUE(sums.weight().grad().is_sparse());
  EXPECT_EQ(calls, 1);
}

TEST(EmbeddingBagLayer, RefusesWhatDoesNotFit) {
  EXPECT_ERROR(nn::EmbeddingBag(-1, 3), "EmbeddingBag", "-1 rows");
  nn::EmbeddingBag bag(5, 3, {.include_last_offset = true});
  EXPECT_ERROR(bag(ids({1, 2})), "without offsets");
  EXPECT_ERROR(bag(ids({1, 2}), ids({0, 1})), "last offset is 1", "number of ids, 2");
  EXPECT_ERROR(bag(ids({1, 2}), ids({})), "[bags + 1]");
}

TEST(ModuleDict, NamesItsPartsByKeyInTheOrderGiven) {
  nn::ModuleDict<nn::Layer> made;
  made.insert("the_right_hand_side_of_it", nn::Linear(2, 1, {.bias = false}));
  made.insert<nn::Sequential>("left", nn::Linear(2, 3), relu);
  nn::ModuleDict<nn::Layer> dict = std::move(made);
  std::string paths;
  for (const auto& [name, module] : dict.named_modules()) paths += name + ' ';
  EXPECT_EQ(paths, " the_right_hand_side_of_it left left.0 left.1 ");
  EXPECT_EQ(dict.parameters()[1].attributes().name, "left.0.weight");
  EXPECT_TRUE(dict.contains("left"));
  EXPECT_FALSE(dict.contains("left.0"));
  const nn::ModuleDict<nn::Layer> copy = nn::deep_copy(dict);
  const Tensor x = Tensor::ones({2});
  for (const auto& [key, part] : copy) {
    EXPECT_NE(&part, &dict[key]);
    EXPECT_TRUE(same_bits(part(x), dict[key](x)));
  }
  EXPECT_ERROR(dict["middle"], "ModuleDict", "'middle'", "'left'");
  EXPECT_ERROR(dict.insert("left", nn::Identity()), "ModuleDict", "already has");
  EXPECT_ERROR(dict.insert("a.b", nn::Identity()), "ModuleDict", "dot");
  EXPECT_EQ(dict.size(), 2U);
}

// Causal attention of [2, 4, 6, 2] to [2, 2, 6, 2], in steps of 3, 1 and 2 positions.
Variable attended_in_steps(const Variable& q, const Variable& k, const Variable& v) {
  nn::KeyValueCache cache;
  Variables outputs;
  for (const int64_t end : {3, 4, 6}) {
    const auto fresh = [&, begin = cache.length()](const Variable& x) {
      return slice(x, 2, begin, end);
    };
    const RotaryOptions here{.offset = cache.length()};
    const auto [keys, values, offset] = cache.append(rotary_embedding(fresh(k), here), fresh(v));
    outputs.push_back(attention(rotary_embedding(fresh(q), here), keys, values,
                                {.causal = true, .query_offset = offset}));
  }
  return concat(outputs, 2);
}

TEST(KeyValueCache, GivesTheResultsAndGradientsOfOneCall) {
  Generator generator(1);
  for (int learning = 0; learning < 8; ++learning) {
    Variables x;
    Variables learned;
    for (const int64_t heads : {4, 2, 2}) {
      const bool learns = (learning >> x.size()) % 2 == 1;
      x.emplace_back(generator.randn({2, heads, 6, 2})).set_stop_gradient(!learns);
      if (learns) learned.push_back(x.back());
    }
    const Variable whole =
        attention(rotary_embedding(x[0]), rotary_embedding(x[1]), x[2], {.causal = true});
    const Variable stepped = attended_in_steps(x[0], x[1], x[2]);
    EXPECT_TRUE(near(stepped, values_of(whole), 1e-5, 1e-5));
    if (learned.empty()) continue;
    const Variables expected = grad({sum(whole * whole)}, learned);
    const Variables actual = grad({sum(stepped * stepped)}, learned);
    for (size_t i = 0; i < learned.size(); ++i)
      EXPECT_TRUE(near(actual[i], values_of(expected[i]), 1e-5, 1e-5)) << learning;
  }
}

Variable cache_number(nn::KeyValueCache& cache, double number) {
  return cache.append(tensor({number}, {1, 1}), tensor({0}, {1, 1})).keys;
}

TEST(KeyValueCache, SeldomMovesItsPast) {
  const auto moves = [](bool keeps_results) {
    nn::KeyValueCache cache;
    Variables kept;
    int count = 0;
    const void* place = nullptr;
    for (int step = 0; step < 100; ++step) {
      const Variable keys = cache_number(cache, step);
      count += std::exchange(place, keys.value().raw_data()) == keys.value().raw_data() ? 0 : 1;
      if (keeps_results) kept.push_back(keys);
    }
    return count;
  };
  EXPECT_LE(moves(false), 11);
  const NoGrad no_grad;
  EXPECT_LE(moves(true), 11);
}

TEST(KeyValueCache, LeavesEarlierResultsAndCopiesAlone) {
  const NoGrad no_grad;
  nn::KeyValueCache cache;
  cache.append(iota({4, 1}), iota({4, 1}));
  nn::KeyValueCache fork = cache;
  const Variable first = cache_number(cache, 7);
  EXPECT_TRUE(near(cache_number(fork, 8), {0, 1, 2, 3, 8}));
  cache.truncate(1);
  EXPECT_TRUE(near(cache_number(cache, 9), {0, 9}));
  EXPECT_TRUE(near(first, {0, 1, 2, 3, 7}));
}

TEST(KeyValueCache, ReordersItsBatch) {
  nn::KeyValueCache cache;
  cache.append(iota({2, 2, 1}), iota({2, 2, 1}) + 10);
  cache.reorder(ids({1, 1, 0}));
  const auto [keys, values, offset] = cache.append(iota({3, 1, 1}), iota({3, 1, 1}));
  EXPECT_TRUE(near(keys, {2, 3, 0, 2, 3, 1, 0, 1, 2}));
  EXPECT_TRUE(near(values, {12, 13, 0, 12, 13, 1, 10, 11, 2}));
  EXPECT_EQ(offset, 2);
}

TEST(KeyValueCache, RefusesWhatDoesNotFitAndStaysAsItWas) {
  nn::KeyValueCache cache;
  const Tensor x = Tensor::ones({2, 3, 4});
  cache.append(x, x);
  EXPECT_ERROR(cache.append(x, x.slice(1, 0, 1)), "KeyValueCache", "[2, 1, 4]");
  EXPECT_ERROR(cache.append(x, x.slice(0, 0, 1)), "new values", "[1, 3, 4]", "clear()");
  EXPECT_ERROR(cache.append(x.to(DType::bf16), x), "new keys are bf16");
  EXPECT_ERROR(cache.truncate(4), "4 positions; it has 3");
  EXPECT_ERROR(cache.reorder(ids({2}).to(Device::cpu())), "KeyValueCache", "2 sequences");
  EXPECT_EQ(cache.length(), 3);
  cache.clear();
  EXPECT_TRUE(near(cache_number(cache, 5), {5}));
}

}  // namespace
}  // namespace reel::test
