#include <reel/io/weights.h>
#include <reel/nn/unfilled.h>

#include <thread>

#include "support/with_files.h"

namespace reel::test {
namespace {

class ModelFiles : public WithFiles {
 protected:
  // A Llama with one layer, which transformers saved in bf16 and in several shards.
  static std::string sharded() { return source_folder() + "/tests/golden/sharded"; }

  std::string saved(const nn::StateDict& values,
                    const std::string& name = "model.safetensors") const {
    io::save_safetensors(folder() + '/' + name, values);
    return folder() + '/' + name;
  }

  std::string index_of(const std::string& weight_map) const {
    return write(R"({"metadata":{"total_size":4},"weight_map":)" + weight_map + "}",
                 "model.safetensors.index.json");
  }

  std::string with_an_fp8_tensor() const {
    const std::string header = R"({"scale":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]},)"
                               R"("weight":{"dtype":"F16","shape":[1,1],"data_offsets":[2,4]}})";
    const auto length = std::bit_cast<std::array<char, 8>>(uint64_t{header.size()});
    return write(std::string(length.data(), 8) + header + std::string("ab\0\x3C", 4));
  }
};

struct TiedDecoder : nn::Layer {
  explicit TiedDecoder(int64_t width = 4)
      : table(add_module("table", nn::Embedding(6, width))),
        mix(add_module("mix", nn::Linear(width, width))) {}
  Variable forward(const Variable& ids) override { return head(mix(table(ids))); }

  nn::Embedding& table;
  nn::Linear& mix;
  nn::Linear& head = add_module("head", nn::Linear(table.weight()));
};

TiedDecoder unfilled_decoder(int64_t width = 4) {
  return nn::unfilled([&] { return TiedDecoder(width); });
}

testing::AssertionResult have_same_weights(const nn::Module& a, const nn::Module& b) {
  const nn::StateDict others = b.state_dict();
  for (const auto& [name, value] : a.state_dict()) {
    if (!same_bits(value, others.at(name))) return testing::AssertionFailure() << name;
  }
  return testing::AssertionSuccess();
}

TEST_F(ModelFiles, ReadsTheShardsThatTransformersWritesByFolderOrIndex) {
  for (const std::string& path : {sharded(), sharded() + "/model.safetensors.index.json"}) {
    const io::Weights weights(path);
    const std::vector<io::TensorInfo> list = weights.list();
    const nn::StateDict all = io::load_safetensors(path);
    ASSERT_EQ(list.size(), 12);
    EXPECT_EQ(all.size(), 12);
    EXPECT_EQ(list[0].name, "lm_head.weight");
    EXPECT_EQ(list[0].shape, (Shape{6, 4}));
    for (size_t i = 0; i < list.size(); ++i) {
      const Tensor expected = (iota(list[i].shape) + i).value().to(DType::bf16);
      EXPECT_EQ(list[i].dtype, "BF16");
      EXPECT_TRUE(same_bits(weights.read(list[i].name), expected));
      EXPECT_TRUE(same_bits(all.at(list[i].name), expected));
    }
    EXPECT_EQ(weights.read_all({"model.norm.weight", "lm_head.weight", "lm_head.weight"}).size(),
              2);
    EXPECT_FALSE(weights.contains("norm.weight"));
    EXPECT_ERROR(weights.read("norm.weight"), "no tensor 'norm.weight'", "'model.norm.weight'");
  }
}

TEST_F(ModelFiles, ReadsInAnyOrderOnAnyThreadFromTheFileThatItOpened) {
  const std::string plain = saved({{"a", tensor({1, 2})}, {"b", tensor({3})}});
  const std::string packed = gzip(read(plain));
  for (const std::string& path : {write(packed), plain}) {
    const io::Weights weights(path);
    io::save_safetensors(path, {{"b", tensor({9})}});
    const auto read_both = [&] {
      for (int i = 0; i < 20; ++i) {
        EXPECT_EQ(weights.read("b").to_vector<float>(), std::vector<float>{3});
        EXPECT_EQ(weights.read("a").to_vector<float>(), (std::vector<float>{1, 2}));
      }
    };
    std::thread other(read_both);
    read_both();
    other.join();
  }
  std::string damaged = packed;
  damaged[damaged.size() - 6] ^= 1;
  EXPECT_ERROR(io::Weights(write(damaged)).read("a"), "damaged gzip");
}

TEST_F(ModelFiles, ADTypeThatReelLacksIsAnErrorOnlyWhenAskedFor) {
  const std::string path = with_an_fp8_tensor();
  const io::Weights weights(path);
  EXPECT_EQ(weights.list()[0].dtype, "F8_E4M3");
  EXPECT_EQ(weights.read("weight").item(), 1);
  EXPECT_ERROR(weights.read("scale"), "'scale' as F8_E4M3");
  nn::Linear model(1, 1, {.bias = false});
  EXPECT_EQ(io::load_weights(model, path, {.strict = false}).extra[0], "scale");
  EXPECT_EQ(model.weight().item(), 1);
  const auto swapped = [](const std::string& name) { return name == "scale" ? "weight" : ""; };
  EXPECT_ERROR(io::load_weights(model, path, {.rename = swapped}), "load_weights", "F8_E4M3");
}

TEST_F(ModelFiles, FindsAFoldersWeightsOrSaysWhyNot) {
  write("", "pytorch_model.bin");
  EXPECT_ERROR(io::Weights(folder()), "no safetensors file", "PyTorch's own format");
  const std::string shard = saved({{"a", tensor({1})}}, "model-00001-of-00002.safetensors");
  EXPECT_ERROR(io::Weights(folder()), "no model.safetensors.index.json");
  std::filesystem::rename(shard, folder() + "/adapter_model.safetensors");
  write("junk", "._adapter_model.safetensors");
  EXPECT_TRUE(io::Weights(folder()).contains("a"));
  saved({{"b", tensor({1})}}, "other.safetensors");
  EXPECT_ERROR(io::Weights(folder()), "several", "adapter_model.safetensors', 'other.safetensors");
  index_of(R"({"b":"other.safetensors"})");
  EXPECT_TRUE(io::Weights(folder()).contains("b"));
  std::filesystem::create_symlink(saved({{"c", tensor({1})}}, "blob"),
                                  folder() + "/model.safetensors");
  EXPECT_TRUE(io::Weights(folder()).contains("c"));
}

TEST_F(ModelFiles, AnIndexCannotLeadOutsideItsFolder) {
  const std::string outside = saved({{"a", tensor({1})}}, "outside");
  std::filesystem::create_directory(folder() + "/model");
  for (const std::string& file :
       std::vector<std::string>{"../outside", outside, "..", "", R"(..\\outside)", R"(x\u0000y)"}) {
    write(R"({"weight_map":{"a":")" + file + "\"}}", "model/model.safetensors.index.json");
    EXPECT_ERROR(io::load_safetensors(folder() + "/model"), "only files that lie beside it");
  }
}

TEST_F(ModelFiles, RefusesAnIndexThatDoesNotMatchItsShards) {
  const std::string one = saved({{"a", tensor({1})}}, "one");
  saved({{"a", tensor({2})}, {"b", tensor({2})}}, "two");
  EXPECT_TRUE(io::Weights(write("\xEF\xBB\xBF{\r\n\"weight_map\": {\"a\": \"one\"}}\r\n", "i.json"))
                  .contains("a"));
  EXPECT_ERROR(io::Weights(index_of(R"({"a":"one","b":"two"})")), "two", "as another shard does");
  EXPECT_ERROR(io::Weights(index_of(R"({"b":"one"})")), "has 'b' in 'one', which lacks it");
  EXPECT_ERROR(io::Weights(index_of(R"({"a":"three"})")), "three", "No such file");
  EXPECT_ERROR(io::Weights(index_of(R"({"a":1})")), "a file's name for 'a'");
  EXPECT_ERROR(io::Weights(index_of(R"(["one"])")), "no \"weight_map\"");
  EXPECT_ERROR(io::Weights(index_of(R"({"a":)")), "not valid JSON");
  EXPECT_ERROR(io::Weights(index_of(std::string(100000, '['))), "nests more than 32 deep");
  EXPECT_ERROR(io::Weights(write("<html>", "i.json")), "web page");
  std::filesystem::resize_file(write("{", "i.json"), 100'000'001);
  EXPECT_ERROR(io::Weights(folder() + "/i.json"), "more than 100 MB");
  std::filesystem::resize_file(one, std::filesystem::file_size(one) - 1);
  EXPECT_ERROR(io::Weights(index_of(R"({"a":"one"})")), "one", "cut off");
}

TEST_F(ModelFiles, FillsAModelInTheMemoryThatItKeeps) {
  SKIP_ON_A_GPU();
  TiedDecoder original(512);
  const std::string path = saved(original.state_dict());
  const Generator::Words before = random_state().words();
  const size_t in_use = memory_stats().in_use_bytes;
  reset_peak_memory();
  TiedDecoder model = unfilled_decoder(512);
  EXPECT_EQ(memory_stats().peak_bytes, in_use);
  EXPECT_TRUE(io::load_weights(model, path).empty());
  EXPECT_LT(memory_stats().peak_bytes - in_use, 1.1 * (memory_stats().in_use_bytes - in_use));
  EXPECT_EQ(random_state().words(), before);
  EXPECT_TRUE(have_same_weights(model, original));

  for (TiedDecoder* each : {&model, &original}) {
    optim::Optimizer optimizer(each->parameters(), optim::Adam{});
    optimizer.minimize(sum((*each)(tensor({1, 5}, DType::i64))));
  }
  EXPECT_TRUE(have_same_weights(model, original));
}

TEST_F(ModelFiles, RenamesAndTakesTheModelsDTypeAndLayout) {
  const Tensor filter = iota({2, 3, 2, 2}).to(DType::f32);
  const std::string path = saved({{"conv.weight", filter}, {"steps", tensor({1})}});
  nn::Conv2d model = nn::unfilled([] { return nn::Conv2d(3, 2, 2, {.bias = false}); });
  model.to(MemoryFormat::channels_last);
  model.to(DType::bf16);
  model.to(Device::cpu());
  EXPECT_ERROR(io::load_weights(model, path), "take 'conv.' off");
  EXPECT_ERROR(io::load_weights(model, path, {.rename = [](auto&) { return "weight"; }}), "both");
  EXPECT_ERROR(io::load_weights(model, path, {.rename = [](auto&) { return ""; }}), "passes over");
  io::load_weights(model, path, {.rename = [](const std::string& name) {
                     return name.starts_with("conv.") ? name.substr(5) : "";
                   }});
  EXPECT_TRUE(same_bits(model.weight().value(), filter.to(DType::bf16)));
  EXPECT_TRUE(model.weight().value().is_contiguous(MemoryFormat::channels_last));
  EXPECT_EQ(model.weight().device(), Device::cpu());
}

TEST_F(ModelFiles, AnUnfilledWeightCannotBeUsed) {
  TiedDecoder model = unfilled_decoder();
  const std::string path = folder() + "/run";
  const std::vector<std::function<void()>> uses{
      [&] { model(tensor({1}, DType::i64)); },
      [&] { model.head(Tensor::ones({1, 4})); },
      [&] { model.table.weight() * 2; },
      [&] { model.table.weight().value().fill(0); },
      [&] { model.state_dict(); },
      [&] { nn::deep_copy(model); },
      [&] { const optim::Optimizer optimizer(model.parameters(), optim::Adam{}); },
      [&] { const optim::ModelAverage average(model.parameters(), {.rate = 0.5}); },
      [&] { io::Checkpoint().add("model", model).save(path); },
      [&] { nn::unfilled([&] { return model(tensor({1}, DType::i64)); }); }};
  for (const auto& use : uses) EXPECT_ERROR(use(), "'table.weight' has no value", "load_weights");
  EXPECT_EQ(to_string(model), to_string(TiedDecoder()));
}

TEST_F(ModelFiles, WhatTheFileLacksStaysUnfilledUntilItIsDrawn) {
  const std::string path = saved({{"head.weight", Tensor::ones({6, 4})}});
  TiedDecoder model = unfilled_decoder();
  EXPECT_EQ(io::load_weights(model, path, {.strict = false}).missing,
            (std::vector<std::string>{"mix.weight", "mix.bias"}));
  EXPECT_ERROR(model(tensor({1}, DType::i64)), "'mix.weight' has no value", "draw_unfilled");
  seed(3);
  nn::draw_unfilled(model);
  seed(3);
  EXPECT_TRUE(have_same_weights(model.mix, nn::Linear(4, 4)));
  EXPECT_TRUE(same_bits(model.table.weight().value(), Tensor::ones({6, 4})));
}

TEST_F(ModelFiles, AWeightThatTheConstructorTouchesIsDrawn) {
  const auto make = [] {
    nn::Sequential model(nn::Embedding(3, 2, {.padding_id = 1}));
    model(tensor({1}, DType::i64));
    model.append(nn::Linear(2, 2, {.bias = false}));
    const Variable weight = model.parameters().back();
    const Shape& shape = weight.shape();
    weight.value().slice(0, 0, 1).fill(7);
    EXPECT_EQ(shape, (Shape{2, 2}));
    return model;
  };
  seed(1);
  const nn::Sequential expected = make();
  seed(1);
  EXPECT_TRUE(have_same_weights(nn::unfilled(make), expected));
}

TEST_F(ModelFiles, EveryLayerAndEveryLoadCanFill) {
  struct Layers : nn::Module {
    nn::LSTM& lstm = add_module("lstm", nn::LSTM(2, 2));
    nn::MultiheadAttention& attention = add_module("attention", nn::MultiheadAttention(2, 1));
    nn::BatchNorm& norm = add_module("norm", nn::BatchNorm(2));
    TiedDecoder& decoder = add_module("decoder", TiedDecoder());
  };
  Layers original;
  const nn::StateDict values = original.state_dict();
  io::Checkpoint().add("model", original).save(folder() + "/run");
  const std::vector<std::function<void(Layers&)>> loads{
      [&](Layers& model) { io::load_weights(model, saved(values)); },
      [&](Layers& model) { model.load_state_dict(values); },
      [&](Layers& model) { io::Checkpoint().add("model", model).load(folder() + "/run"); }};
  for (const auto& load : loads) {
    Layers model = nn::unfilled([] { return Layers(); });
    EXPECT_ERROR(model.lstm.state_dict(), "has no value");
    EXPECT_ERROR(model.attention.state_dict(), "has no value");
    load(model);
    EXPECT_TRUE(have_same_weights(model, original));
    model.decoder.mix.weight().value().fill(0);
    EXPECT_TRUE(same_bits(values.at("decoder.mix.weight"), original.decoder.mix.weight().value()));
  }
}

TEST_F(ModelFiles, AFillThatFailsChangesNothing) {
  const nn::StateDict good = TiedDecoder().state_dict();
  const std::vector<std::tuple<std::string, Tensor, std::string>> faults{
      {"mix.weight", Tensor::full({4, 4}, 1e6), "out of the range of f16"},
      {"mix.weight", Tensor::ones({4, 5}), "[4, 5]"},
      {"table.weight", Tensor::ones({6, 4}), "is tied to"}};
  for (const auto& [name, value, cause] : faults) {
    nn::StateDict values = good;
    values[name] = value;
    TiedDecoder drawn;
    TiedDecoder blank = unfilled_decoder();
    drawn.to(DType::f16);
    blank.to(DType::f16);
    const TiedDecoder before = nn::deep_copy(drawn);
    EXPECT_ERROR(io::load_weights(drawn, saved(values)), "nothing was loaded", cause);
    EXPECT_ERROR(io::load_weights(blank, saved(values)), "nothing was loaded", cause);
    EXPECT_TRUE(have_same_weights(drawn, before));
    for (const Variable& weight : blank.parameters()) EXPECT_ERROR(weight.value(), "has no value");
  }
}

struct AdapterRun {
  explicit AdapterRun(const std::string& weights) {
    io::load_weights(model, weights);
    nn::add_lora(model, {"mix"}, {.rank = 2, .dropout = 0.5});
    optimizer = std::make_unique<optim::Optimizer>(model.parameters(), optim::Adam{});
    checkpoint.add_trainable("model", model).add("optimizer", *optimizer);
  }
  void step() { optimizer->minimize(mean(tanh(model(tensor({1, 5}, DType::i64))))); }

  TiedDecoder model = unfilled_decoder(128);
  std::unique_ptr<optim::Optimizer> optimizer;
  io::Checkpoint checkpoint;
};

TEST_F(ModelFiles, ACheckpointOfWhatTrainsIsSmallAndResumesExactly) {
  const std::string base = saved(TiedDecoder(128).state_dict());
  const std::string path = folder() + "/run";
  AdapterRun first(base);
  first.step();
  first.checkpoint.save(path);
  first.step();
  EXPECT_LT(std::filesystem::file_size(path), std::filesystem::file_size(base) / 5);
  AdapterRun second(base);
  second.checkpoint.load(path);
  second.step();
  EXPECT_TRUE(have_same_weights(second.model, first.model));

  AdapterRun other(base);
  other.model.mix.bias().value().slice(0, 5, 6).fill(1);
  const TiedDecoder before = nn::deep_copy(other.model);
  EXPECT_ERROR(other.checkpoint.load(path), "model.mix.bias", "was frozen", "other values");
  EXPECT_TRUE(have_same_weights(other.model, before));
}

TEST_F(ModelFiles, AFrozenWeightThatHasChangedIsSavedAfterAll) {
  const std::string base = saved(TiedDecoder(128).state_dict());
  const std::string path = folder() + "/run";
  AdapterRun first(base);
  first.model.table.freeze(false);
  first.step();
  first.model.table.freeze();
  first.checkpoint.save(path);
  for (int resumes = 0; resumes < 2; ++resumes) {
    AdapterRun next(base);
    next.checkpoint.load(path);
    EXPECT_TRUE(have_same_weights(next.model, first.model));
    next.checkpoint.save(path);
  }
  EXPECT_FALSE(io::Weights(path).contains("model.mix.weight"));
}

// Python computed its digest, from the manual.
TEST_F(ModelFiles, OpensAKeptCheckpointWithADigest) {
  nn::Linear model(3, 1, {.dtype = DType::f16});
  const std::string path = source_folder() + "/tests/golden/checkpoint_1_frozen.safetensors";
  io::Checkpoint checkpoint;
  checkpoint.add("model", model);
  EXPECT_ERROR(checkpoint.load(path), "model.weight", "was frozen");
  model.weight().value().copy_from(tensor({1, 2, 3}));
  checkpoint.load(path);
  EXPECT_EQ(model.bias().item(), 4);
}

}  // namespace
}  // namespace reel::test
