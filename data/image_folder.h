#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include <reel/data/image_file.h>
#include <reel/io/item.h>
#include <reel/tensor/random.h>

namespace reel::data {

/// For an ImageFolder.
struct ImageFolderOptions {
  /// Turns each image into the item's. A loader's workers call it at once.
  std::function<Tensor(const Tensor& image, Generator& generator)> transform = {};
  /// Passes over pictures that are named as another format, such as .webp or .heic. By default they
  /// are an Error, so that no part of the data goes missing unnoticed.
  bool skip_other_formats = false;
  ImageOptions image = {};  ///< For reading each file.
};

/// An image's file and its class.
struct ImageSample {
  std::string path;  ///< It starts with the folder's.
  int64_t label;     ///< The place of its class in `classes()`.
};

/// A data set for an `io::ItemLoader`, from a folder that has a folder for each class. A class has
/// the .jpg, .jpeg, .jpe, .jfif and .png files at any depth, in any letter case and through links.
class ImageFolder {
 public:
  /// Lists the files, and reads none. Throws if there is no class, or a class has no image.
  explicit ImageFolder(const std::string& folder, ImageFolderOptions options = {});

  /// The names of the folders, sorted by their bytes as in torchvision.
  const std::vector<std::string>& classes() const { return classes_; }
  /// By class, and then by path.
  const std::vector<ImageSample>& samples() const { return samples_; }
  /// The paths of the other files. What systems leave behind is not even listed: names that start
  /// with a dot, Thumbs.db, desktop.ini, __MACOSX and @eaDir.
  const std::vector<std::string>& skipped() const { return skipped_; }

  /// The number of images.
  int64_t size() const { return std::ssize(samples_); }
  /// Reads and transforms an image. The item has the fields "image" and "label".
  io::Item get(int64_t index, Generator& generator) const;

 private:
  ImageFolderOptions options_;
  std::vector<std::string> classes_, skipped_;
  std::vector<ImageSample> samples_;
};

}  // namespace reel::data
