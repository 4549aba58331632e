#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <reel/io/safetensors.h>
#include <reel/nn/module.h>

namespace reel::detail {
class WeightFiles;
}

// A model's weights on the disk. A path here is one of three things:
//  - a safetensors file;
//  - the index of a sharded model, whose name ends in ".json" and which may name only files that
//    lie beside it. They may be symbolic links, as in Hugging Face's cache;
//  - a folder. That means its model.safetensors, or else its only *.safetensors.index.json, or else
//    its only *.safetensors.
namespace reel::io {

/// What a file's header says of a tensor.
struct TensorInfo {
  std::string name;   ///< In full, as the file has it.
  std::string dtype;  ///< In the file's words, such as "BF16" or "F8_E4M3".
  Shape shape;        ///< As stored.
};

/// Opens the files and reads their headers alone. They stay open, so a later save to the same path
/// changes nothing here. Copies share them, and any thread may read.
class Weights {
 public:
  explicit Weights(const std::string& path);
  Weights(const Weights&) = default;
  Weights& operator=(const Weights&) = default;

  /// All of the tensors, sorted by name.
  std::vector<TensorInfo> list() const;
  bool contains(const std::string& name) const;

  /// A new tensor on the CPU, in the dtype that it was stored in. Throws if Reel lacks that dtype.
  /// A gzipped file is unpacked from its start, so ask it for all that you need in one `read_all`.
  Tensor read(const std::string& name) const;
  /// Likewise for each of the names.
  std::map<std::string, Tensor> read_all(const std::vector<std::string>& names) const;

 private:
  std::shared_ptr<detail::WeightFiles> files_;
};

/// For `load_weights`.
struct WeightsOptions {
  /// False loads what fits and reports the rest, in place of throwing.
  bool strict = true;
  /// Turns a name in the files into the module's. An empty result passes over that tensor.
  std::function<std::string(const std::string& name)> rename = {};
};

/// As `load_state_dict`, but straight from the files. Each value takes the dtype, device and layout
/// that the module has for it. If this throws, the module is as it was.
///
/// A weight that `nn::unfilled` left out keeps the memory that it is read into, so the load needs
/// little more than the model does. Any other is held twice until all have been read.
LoadReport load_weights(nn::Module& model, const std::string& path,
                        const WeightsOptions& options = {});

}  // namespace reel::io
