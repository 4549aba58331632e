#pragma once

#include <map>
#include <string>
#include <vector>

#include <reel/tensor/tensor.h>

// NumPy's files: .npy holds one array, and .npz is a zip archive of named ones.
//
// A load gives row-major tensors on the CPU, whatever the file's order of axes and of bytes. uint16
// becomes i32, and uint32 and uint64 become i64; the other numbers keep their types. It throws for
// pickled objects, text, dates, complex numbers and records, and for compressed data that would
// unpack to more than 1 GiB and more than 100 times the file's size.
//
// A save takes any strides and device, and is as atomic as `save_safetensors`. It throws for bf16,
// which NumPy lacks.
namespace reel::io {

/// As `numpy.load` and `numpy.save`, but the path gets no ending added. A file may be gzipped.
Tensor load_npy(const std::string& path);
void save_npy(const std::string& path, const Tensor& tensor);

/// All of its arrays, under the names that NumPy shows.
std::map<std::string, Tensor> load_npz(const std::string& path);
/// Only these. The others are not read, and so may be of any kind.
std::map<std::string, Tensor> load_npz(const std::string& path,
                                       const std::vector<std::string>& names);

/// For `save_npz`.
struct NpzOptions {
  bool compressed = false;  ///< True is `numpy.savez_compressed`.
};

/// As `numpy.savez`. The names are UTF-8.
void save_npz(const std::string& path, const std::map<std::string, Tensor>& tensors,
              const NpzOptions& options = {});

}  // namespace reel::io
