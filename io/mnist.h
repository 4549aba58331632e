#pragma once

#include <string>

#include <reel/tensor/tensor.h>

namespace reel::io {

/// Image i has label i.
struct LabelledImages {
  Tensor images;  ///< [N, height, width], as stored: u8 in MNIST.
  Tensor labels;  ///< [N], i64.
};

/// The `train` and `test` images have the same height and width.
struct Mnist {
  LabelledImages train, test;
};

/// Reads the four files of MNIST, Fashion-MNIST or KMNIST from a folder. They may be named like
/// `train-images-idx3-ubyte` or `train-images.idx3-ubyte`, with or without `.gz`.
Mnist read_mnist(const std::string& folder);

}  // namespace reel::io
