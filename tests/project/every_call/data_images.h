#pragma once

#include <reel/data/image_file.h>
#include <reel/data/image_folder.h>
#include <reel/data/image_transforms.h>
#include <reel/io/item_loader.h>

#include "yields.h"

namespace data_images_calls {

using namespace reel;

[[gnu::used]] inline void files() {
  const data::ImageOptions options{.max_pixels = 1'000'000, .background = {{255, 255, 255}}};
  yields<Tensor>(data::read_image("a.jpg"), data::read_image("a.png", options));
  data::write_png("b.png", data::read_image("a.jpg"));
}

[[gnu::used]] inline void transforms(const Tensor& image, Generator& generator) {
  yields<Tensor>(data::resize(image, 256), data::resize(image, {224, 320}, Interpolation::bicubic),
                 data::center_crop(image, 224), data::center_crop(image, {224, 320}));
  const data::RandomCropOptions options{.min_area = 0.5,
                                        .max_area = 1,
                                        .min_ratio = 0.5,
                                        .max_ratio = 2,
                                        .mode = Interpolation::bicubic};
  yields<Tensor>(data::random_resized_crop(image, 224, generator),
                 data::random_resized_crop(image, {224, 320}, generator, options));
  yields<Tensor>(data::horizontal_flip(image), data::random_horizontal_flip(image, generator),
                 data::random_horizontal_flip(image, generator, 0.2));
  yields<Tensor>(data::normalize(image, {0.5}, {0.5}),
                 data::normalize(image, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225}));
}

[[gnu::used]] inline void folders(Generator& generator) {
  const data::ImageFolderOptions options{
      .transform = [](const Tensor& image, Generator& /*generator*/) { return image; },
      .skip_other_formats = true,
      .image = {.max_pixels = 1'000'000}};
  const data::ImageFolder images("photos", options);
  yields<std::vector<std::string>>(images.classes(), images.skipped());
  const data::ImageSample sample = images.samples()[0];
  yields<std::string>(sample.path);
  yields<int64_t>(sample.label, images.size());
  yields<io::Item>(images.get(0, generator));
  const io::ItemLoader loader(data::ImageFolder("photos"), {.workers = 4});
}

}  // namespace data_images_calls
