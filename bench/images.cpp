// Reel's side of images.py: bench_images FOLDER WORKERS. For each line of its input, it loads and
// augments the folder's images once, and prints the seconds that took: elapsed, and of processors.

#include <reel/data/image_folder.h>
#include <reel/data/image_transforms.h>
#include <reel/io/item_loader.h>

#include <chrono>
#include <ctime>
#include <iostream>

using namespace reel;

namespace {

Tensor augmented(const Tensor& image, Generator& generator) {
  const Tensor crop = data::random_resized_crop(image, 224, generator);
  return data::normalize(data::random_horizontal_flip(crop, generator), {0.485, 0.456, 0.406},
                         {0.229, 0.224, 0.225});
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw Error("usage: bench_images FOLDER WORKERS");
  io::ItemLoader loader(data::ImageFolder(argv[1], {.transform = augmented}),
                        {.batch_size = 16, .workers = std::stoi(argv[2])});
  for (std::string line; std::getline(std::cin, line);) {
    const auto start = std::chrono::steady_clock::now();
    const std::clock_t ticks = std::clock();
    for (const io::ItemBatch& batch : loader) batch["image"];
    std::cout << std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count()
              << ' ' << static_cast<double>(std::clock() - ticks) / CLOCKS_PER_SEC << '\n'
              << std::flush;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
