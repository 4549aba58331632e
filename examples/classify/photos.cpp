#include "photos.h"

#include <fmt/format.h>
#include <reel/data/image_transforms.h>
#include <reel/io/item_loader.h>

#include <algorithm>
#include <set>

#include "../common/fnv.h"

using namespace reel;

namespace {

// A drawing on a transparent ground would otherwise often be black on black.
Tensor read_on_white(const std::string& path) {
  return data::read_image(path, {.background = {{255, 255, 255}}});
}

std::vector<uint64_t> picture_digests(const Samples& samples, int workers) {
  std::vector<uint64_t> digests(samples.size(), kFnvStart);
  std::vector<std::string> faults(samples.size());
  const auto look_at = [&](int64_t i) {
    try {
      const Tensor small = data::resize(read_on_white(samples[i].path), {32, 32});
      for (const uint8_t byte : small.to_vector<uint8_t>())
        digests[i] = fnv_mixed(digests[i], byte);
    } catch (const Error& error) {
      faults[i] = error.what();
    }
    return io::Item{{"index", i}};
  };
  io::ItemLoader loader(std::ssize(samples), look_at, {.shuffle = false, .workers = workers});
  for ([[maybe_unused]] const io::ItemBatch& batch : loader) continue;

  std::erase(faults, "");
  if (faults.empty()) return digests;
  std::string message = fmt::format(
      "{} of the {} images cannot be read; mend or remove them:", faults.size(), samples.size());
  for (const std::string& fault : faults) message += "\n  " + fault;
  throw Error(message);
}

void require_classes(const std::string& folder, const std::vector<std::string>& classes) {
  if (classes.size() < 2) {
    throw Error(
        fmt::format("'{}' has only the folder '{}'; it needs one for each class, and two "
                    "classes or more",
                    folder, classes[0]));
  }
  const std::set<std::string> parts{"test", "train", "val", "valid", "validation"};
  if (std::ranges::all_of(classes, [&](const std::string& name) { return parts.contains(name); })) {
    throw Error(
        fmt::format("'{}' holds the parts of a data set, and not classes; give its train "
                    "folder to --images",
                    folder));
  }
}

}  // namespace

Photos survey(const std::string& folder, int held_out_percent, int workers) {
  const data::ImageFolder images(folder, {.skip_other_formats = true});
  require_classes(folder, images.classes());
  const Samples& samples = images.samples();
  const std::vector<uint64_t> digests = picture_digests(samples, workers);

  std::vector<std::set<uint64_t>> pictures(images.classes().size());
  for (size_t i = 0; i < samples.size(); ++i) pictures[samples[i].label].insert(digests[i]);
  std::vector<uint64_t> first_to_train;  // The digests below it in its class are held out.
  for (const std::set<uint64_t>& own : pictures) {
    if (own.size() < 2) {
      throw Error(fmt::format("the class '{}' has one picture; it needs another, to hold out",
                              images.classes()[first_to_train.size()]));
    }
    const int64_t count = std::max<int64_t>(1, std::ssize(own) * held_out_percent / 100);
    first_to_train.push_back(*std::next(own.begin(), count));
  }

  Photos photos{.classes = images.classes(), .skipped = images.skipped(), .digest = kFnvStart};
  for (size_t i = 0; i < samples.size(); ++i) {
    const bool trains = digests[i] >= first_to_train[samples[i].label];
    (trains ? photos.training : photos.held_out).push_back(samples[i]);
    photos.digest =
        fnv_mixed(fnv_mixed(photos.digest, digests[i]), 2 * samples[i].label + (trains ? 1 : 0));
  }
  return photos;
}

io::Item PhotoSet::get(int64_t index, Generator& generator) const {
  constexpr Interpolation kMode = Interpolation::bicubic;
  Tensor image = read_on_white(samples[index].path);
  if (augments) {
    // Smaller crops suit long training from scratch, and often miss the subject.
    image =
        data::random_resized_crop(image, image_size, generator, {.min_area = 0.5, .mode = kMode});
    image = data::random_horizontal_flip(image, generator);
  } else {
    const auto shorter_side = static_cast<int64_t>(image_size / kCroppedShare);
    image = data::center_crop(data::resize(image, shorter_side, kMode), image_size);
  }
  return {{"image", data::normalize(image, {kImageNetMean.begin(), kImageNetMean.end()},
                                    {kImageNetDeviation.begin(), kImageNetDeviation.end()})},
          {"label", samples[index].label}};
}
