// A folder includes only itself and folders in lower layers, public headers stay light, and ops
// know nothing of how kernels run.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "support/support.h"

namespace {

namespace fs = std::filesystem;

const std::map<std::string, int>& layers() {
  static const std::map<std::string, int> table{
      {"base", 0},  {"backend", 1}, {"tensor", 2}, {"kernels", 3}, {"autograd", 4}, {"ops", 5},
      {"hooks", 6}, {"optim", 6},   {"nn", 6},     {"io", 7},      {"data", 8},     {"dist", 8}};
  return table;
}

// FOLDER/FILE.h; what is in a subfolder, or in kernels/, is private.
bool is_public(const fs::path& file) {
  return file.extension() == ".h" && std::distance(file.begin(), file.end()) == 2 &&
         *file.begin() != "kernels";
}

// What code above the kernels, or on one side of them, has no reason to mention.
std::vector<std::string> words_barred_from(const fs::path& file) {
  const std::string name = file.generic_string();
  if (name.starts_with("ops/") || name.starts_with("nn/")) {
    return {"/cpu/",        "/cuda/",     "REEL_ON_GPU",   "kHasCuda",
            "is_cpu()",     "cpu::",      "gpu::",         "simd::",
            "parallel_for", "visit_real", "choose_method", "Precision precision ="};
  }
  if (name.starts_with("kernels/cpu/")) return {"/cuda/", "gpu::", "REEL_ON_GPU"};
  if (name.starts_with("kernels/cuda/")) return {"/cpu/", "cpu::", "REEL_ON_GPU"};
  if (name.starts_with("kernels/")) return {"REEL_ON_GPU"};
  return {};
}

// What is wrong with this line of that file, if anything.
std::string fault_in(const fs::path& file, const std::string& line) {
  for (const std::string& word : words_barred_from(file)) {
    if (line.find(word) != std::string::npos)
      return word + " belongs on the other side of the seam";
  }
  if (!line.starts_with("#include ")) return "";
  if (!line.starts_with("#include <")) return "the full name, in angle brackets, is missing";
  const fs::path included = line.substr(10, line.find('>') - 10);
  if (*included.begin() != "reel") {
    const bool is_light =
        (!included.has_parent_path() && !included.has_extension() && included != "iostream" &&
         included != "filesystem" && included != "algorithm") ||
        included == "sys/single_threaded.h";
    const bool is_bridge =
        file == "tensor/eigen.h" || file == "tensor/dlpack.h" || file == "dist/from_mpi.h";
    return is_light || is_bridge || !is_public(file) ? "" : "a public header includes a heavy one";
  }
  const fs::path target = included.lexically_relative("reel");
  if (target == "tensor/eigen.h" || target == "tensor/dlpack.h" || target == "dist/from_mpi.h")
    return "that header is for users alone";
  const std::string from = *file.begin();
  const std::string to = *target.begin();
  if (!layers().contains(to) || (to != from && layers().at(to) >= layers().at(from))) {
    return "that folder is not in a lower layer";
  }
  return is_public(file) && !is_public(target) ? "a public header includes a private one" : "";
}

TEST(Layering, HoldsInEveryFile) {
  SKIP_ON_A_GPU();
  for (const auto& [folder, layer] : layers()) {
    int files = 0;
    for (const fs::directory_entry& entry :
         fs::recursive_directory_iterator(fs::path(REEL_SOURCE_DIR) / folder)) {
      if (!entry.is_regular_file()) continue;
      ++files;
      const fs::path file = entry.path().lexically_relative(REEL_SOURCE_DIR);
      std::ifstream text(entry.path());
      for (std::string line; std::getline(text, line);)
        EXPECT_EQ(fault_in(file, line), "") << file << ": " << line;
    }
    EXPECT_GT(files, 0) << folder;
  }
}

TEST(Layering, CatchesEachKindOfFault) {
  EXPECT_EQ(fault_in("ops/a.cpp", "#include <reel/tensor/internal/order.h>"), "");
  EXPECT_NE(fault_in("tensor/a.cpp", "#include <reel/ops/reduce.h>"), "");
  EXPECT_NE(fault_in("nn/a.cpp", "#include <reel/optim/rules.h>"), "");
  EXPECT_NE(fault_in("io/a.cpp", "#include <reel/reel.h>"), "");
  EXPECT_NE(fault_in("io/a.cpp", "#include <reel/data/csv.h>"), "");
  EXPECT_NE(fault_in("data/a.cpp", "#include <reel/dist/table.h>"), "");
  EXPECT_NE(fault_in("base/a.cpp", "#include \"../ops/reduce.h\""), "");
  EXPECT_NE(fault_in("ops/a.h", "#include <reel/tensor/internal/order.h>"), "");
  EXPECT_EQ(fault_in("ops/a.cpp", "#include <reel/kernels/maps.h>"), "");
  EXPECT_NE(fault_in("ops/a.h", "#include <reel/kernels/maps.h>"), "");
  EXPECT_NE(fault_in("ops/a.cpp", "#include <reel/kernels/cpu/rows.h>"), "");
  EXPECT_NE(fault_in("ops/a.cpp", "  if (x.device().is_cpu()) return;"), "");
  EXPECT_NE(fault_in("ops/a.cpp", "  static constexpr Precision precision = Precision::same;"), "");
  EXPECT_NE(fault_in("kernels/a.cpp", "#include <reel/autograd/op.h>"), "");
  EXPECT_NE(fault_in("kernels/cpu/a.cpp", "#include <reel/tensor/cuda/kernels.h>"), "");
  EXPECT_NE(fault_in("ops/a.h", "#include <fmt/core.h>"), "");
  EXPECT_NE(fault_in("ops/a.h", "#include <iostream>"), "");
}

}  // namespace
