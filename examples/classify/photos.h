#pragma once

#include <reel/data/image_folder.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

// How timm's ResNets saw their images.
inline constexpr std::array kImageNetMean{0.485, 0.456, 0.406};
inline constexpr std::array kImageNetDeviation{0.229, 0.224, 0.225};
inline constexpr double kCroppedShare = 0.95;

using Samples = std::vector<reel::data::ImageSample>;

/// The user's images, in two parts that each have every class.
struct Photos {
  std::vector<std::string> classes, skipped;
  Samples training, held_out;
  uint64_t digest = 0;  ///< Of the pictures, their classes and their parts.
};

/// Reads every image once, so that bad files are all named before training starts. Which images are
/// held out depends on their pixels, so that exact copies in a class stay together, in one part.
Photos survey(const std::string& folder, int held_out_percent, int workers);

/// Items with the fields "image", as f32 [3, size, size], and "label".
struct PhotoSet {
  int64_t size() const { return std::ssize(samples); }
  reel::io::Item get(int64_t index, reel::Generator& generator) const;

  Samples samples;
  int64_t image_size;
  bool augments;  ///< A random crop and flip, in place of the middle.
};
