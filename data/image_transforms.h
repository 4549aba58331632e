#pragma once

#include <cstdint>
#include <vector>

#include <reel/ops/resample.h>
#include <reel/ops/size2d.h>
#include <reel/tensor/random.h>
#include <reel/tensor/tensor.h>

// What prepares one image for a model. Each takes u8 [channels, height, width] on the CPU, with any
// strides, and returns a new contiguous tensor. A result has at most 2^28 pixels. They run on the
// calling thread, so give the loader workers. For floats, masks and batches on a GPU, use
// `interpolate`.
//
// They follow torchvision. The usual crop for evaluation is `center_crop(resize(image, 256), 224)`.
namespace reel::data {

/// To `{height, width}`, with antialiasing. The mode is `bilinear` or `bicubic`, and the bytes are
/// those of Pillow's `resize` of the width and then of the height. Where the height shrinks far
/// more than the width, Pillow 13 takes it first, and so rounds differently.
Tensor resize(const Tensor& image, const Size2d& size,
              Interpolation mode = Interpolation::bilinear);
/// Likewise, so that the shorter side has this length and the proportions stay.
Tensor resize(const Tensor& image, int64_t shorter_side,
              Interpolation mode = Interpolation::bilinear);

/// The middle of the image. A side that is too short is padded with black.
Tensor center_crop(const Tensor& image, const Size2d& size);

/// For `random_resized_crop`.
struct RandomCropOptions {
  double min_area = 0.08, max_area = 1;             ///< As shares of the image's.
  double min_ratio = 3.0 / 4, max_ratio = 4.0 / 3;  ///< Of the width to the height.
  Interpolation mode = Interpolation::bilinear;     ///< As for `resize`.
};

/// Resizes a random rectangle of the image, whose area is uniform and whose ratio is log-uniform.
/// If ten draws do not fit, it takes the largest middle part with an allowed ratio.
Tensor random_resized_crop(const Tensor& image, const Size2d& size, Generator& generator,
                           const RandomCropOptions& options = {});

/// Swaps left and right.
Tensor horizontal_flip(const Tensor& image);
/// Does so with this chance.
Tensor random_horizontal_flip(const Tensor& image, Generator& generator, double chance = 0.5);

/// (image / 255 - mean) / stddev as f32. Each list has one number, or one for each channel. A mean
/// is from 0 to 1.
Tensor normalize(const Tensor& image, const std::vector<double>& mean,
                 const std::vector<double>& stddev);

}  // namespace reel::data
