#include <reel/io/mnist.h>

#include <filesystem>

#include <reel/base/internal/fail.h>
#include <reel/io/idx.h>

namespace reel::io {
namespace {

using detail::fail;
namespace fs = std::filesystem;

std::string find_file(const std::string& folder, const std::string& stem, int rank) {
  for (const char separator : {'-', '.'}) {
    for (const char* suffix : {"", ".gz"}) {
      const fs::path path =
          fs::path(folder) / fmt::format("{}{}idx{}-ubyte{}", stem, separator, rank, suffix);
      std::error_code error;
      if (fs::is_regular_file(path, error)) return path.string();
      if (error == std::errc::permission_denied) {
        fail("read_mnist: cannot look inside '{}': {}", folder, error.message());
      }
    }
  }
  fail("read_mnist: '{0}' has no file {1}-idx{2}-ubyte or {1}.idx{2}-ubyte, with or without .gz",
       folder, stem, rank);
}

LabelledImages read_part(const std::string& folder, const std::string& part) {
  const std::string images_path = find_file(folder, part + "-images", 3);
  const std::string labels_path = find_file(folder, part + "-labels", 1);
  const Tensor images = read_idx(images_path);
  const Tensor labels = read_idx(labels_path);
  if (images.rank() != 3) {
    fail("read_mnist: '{}' has shape {}; images must be [N, height, width]", images_path,
         images.shape());
  }
  if (labels.shape() != Shape{images.shape()[0]} || is_floating(labels.dtype())) {
    fail("read_mnist: '{}' holds {} {}; it must have one integer for each of the {} images in '{}'",
         labels_path, labels.dtype(), labels.shape(), images.shape()[0], images_path);
  }
  return {images, labels.to(DType::i64)};
}

}  // namespace

Mnist read_mnist(const std::string& folder) {
  if (std::error_code error; !fs::is_directory(folder, error)) {
    fail("read_mnist: '{}' is not a folder{}{}", folder, error ? ": " : "",
         error ? error.message() : "");
  }
  Mnist data{read_part(folder, "train"), read_part(folder, "t10k")};
  if (data.train.images.shape().part(1, 3) != data.test.images.shape().part(1, 3)) {
    fail(
        "read_mnist: in '{}', the training images are {} and the test images {}; their height and "
        "width must agree",
        folder, data.train.images.shape(), data.test.images.shape());
  }
  return data;
}

}  // namespace reel::io
