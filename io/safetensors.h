#pragma once

#include <map>
#include <string>

#include <reel/tensor/tensor.h>

// Hugging Face's safetensors format, in every dtype that Reel has.
namespace reel::io {

/// Free text that the file's header holds beside the tensors.
using Metadata = std::map<std::string, std::string>;

/// The tensors may have any strides; names and metadata are UTF-8. The file appears all at once and
/// is on the disk when this returns. If it throws or is killed, an older file is still whole.
void save_safetensors(const std::string& path, const std::map<std::string, Tensor>& tensors,
                      const Metadata& metadata = {});

/// All of its tensors, on the CPU and in the dtypes that they were stored in. The path may also be
/// a model's folder or a sharded model's index, as io/weights.h describes. A file may be gzipped.
/// Its header has at most 100 MB, nested 8 deep, and an index 100 MB, nested 32 deep. A dtype that
/// Reel lacks is an Error; `Weights` reads the rest of such a file.
std::map<std::string, Tensor> load_safetensors(const std::string& path);

/// Reads the header of one file alone.
Metadata load_safetensors_metadata(const std::string& path);

}  // namespace reel::io
