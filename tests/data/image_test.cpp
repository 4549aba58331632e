// Expected pixels are Pillow's and torchvision's, from tools/golden/image_files.py.

#include <reel/data/image_file.h>
#include <reel/data/image_folder.h>
#include <reel/data/image_transforms.h>
#include <reel/data/internal/exif.h>
#include <reel/io/item_loader.h>

#include <cmath>

#include "support/with_files.h"

namespace reel::test {
namespace {

std::string golden_image(const std::string& name) {
  return source_folder() + "/tests/golden/images/" + name;
}

Tensor from_pillow(const std::string& name) {
  static const auto all = io::load_safetensors(golden_image("pillow.safetensors"));
  return all.at(name).to(Device::cpu());
}

testing::AssertionResult is_as_in_pillow(const Tensor& image, const std::string& name) {
  const Tensor expected = from_pillow(name);
  if (image.dtype() == DType::u8 && image.device().is_cpu() && image.is_contiguous() &&
      image.shape() == expected.shape() &&
      image.to_vector<uint8_t>() == expected.to_vector<uint8_t>()) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << name << ":\n" << image << "\nis not\n" << expected;
}

class ImageFiles : public WithFiles {
 protected:
  Tensor decoded(const std::string& bytes) const {
    std::filesystem::remove(folder() + "/file");  // Writing over it would wait for the disk.
    return data::read_image(write(bytes));
  }

  void put(const std::string& name, const std::string& golden = "rgb.jpg") const {
    std::filesystem::create_directories(std::filesystem::path(folder() + "/" + name).parent_path());
    write(read(golden_image(golden)), name);
  }

  const std::string jpeg = read(golden_image("rgb.jpg"));
  const std::string png = read(golden_image("rgba.png"));
};

TEST_F(ImageFiles, EachKindHasPillowsPixels) {
  for_each_instruction_set([] {
    int count = 0;
    for (const auto& file : std::filesystem::directory_iterator(golden_image(""))) {
      if (file.path().extension() != ".jpg" && file.path().extension() != ".png") continue;
      const std::string name = file.path().filename();
      EXPECT_TRUE(is_as_in_pillow(data::read_image(file.path()), "read/" + name));
      if (name != "rgb.png") {
        EXPECT_TRUE(is_as_in_pillow(data::read_image(file.path(), {.background = {{250, 120, 10}}}),
                                    (name.ends_with(".png") ? "backed/" : "read/") + name));
      }
      ++count;
    }
    EXPECT_EQ(count, 20);
  });
}

TEST_F(ImageFiles, HarmlessOdditiesAreReadInSilence) {
  testing::internal::CaptureStderr();
  EXPECT_TRUE(is_as_in_pillow(data::read_image(write(png, "a.jpg")), "read/rgba.png"));
  EXPECT_TRUE(is_as_in_pillow(decoded(png + "more"), "read/rgba.png"));
  EXPECT_TRUE(is_as_in_pillow(decoded(jpeg + std::string(200'000, 'v')), "read/rgb.jpg"));
  EXPECT_TRUE(is_as_in_pillow(decoded(gzip(jpeg)), "read/rgb.jpg"));
  EXPECT_TRUE(is_as_in_pillow(decoded(std::string(jpeg).insert(jpeg.find("\xFF\xDB"), "stray")),
                              "read/rgb.jpg"));
  const std::string text_with_a_bad_checksum("\0\0\0\1tEXtx1234", 13);
  EXPECT_TRUE(is_as_in_pillow(decoded(std::string(png).insert(33, text_with_a_bad_checksum)),
                              "read/rgba.png"));
  const std::string other_segment = "\xFF\xE1\xFF\xFF" + std::string(65533, 'x');
  EXPECT_TRUE(is_as_in_pillow(decoded(read(golden_image("turned_6.jpg")).insert(2, other_segment)),
                              "read/turned_6.jpg"));
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST_F(ImageFiles, ACutAnywhereIsRefused) {
  for (const char* name : {"turned_6.jpg", "progressive.jpg", "turned_7_at_the_end.png"}) {
    const std::string whole = read(golden_image(name));
    const std::string path = write(whole, name);
    for (size_t size = whole.size() - 1; size >= 8; size -= size < 70 ? 1 : 7) {
      std::filesystem::resize_file(path, size);
      EXPECT_ERROR(data::read_image(path), "read_image", path + "' is cut off");
    }
  }
  EXPECT_ERROR(decoded(""), "is empty");
}

TEST_F(ImageFiles, DamageIsRefused) {
  EXPECT_ERROR(decoded(jpeg.substr(0, jpeg.size() - 100) + "\xFF\xD9"), "damaged", "premature end");
  EXPECT_ERROR(decoded(std::string(jpeg).replace(jpeg.find("\xFF\xC0") + 4, 1, "\x0C")),
               "unsupported JPEG", "12");
  EXPECT_ERROR(decoded(std::string(png).replace(png.size() - 16, 2, "xy")), "damaged", "IDAT: CRC");
  EXPECT_ERROR(decoded(std::string(png).erase(4, 1)), "ASCII conversion");
}

TEST_F(ImageFiles, OtherFormatsAreRefusedByName) {
  for (const std::string format : {"AVIF", "BMP", "GIF", "JPEG 2000", "PPM", "TIFF", "WebP"}) {
    std::string name = "other.";
    for (const char letter : format)
      name.append(letter == ' ' ? 0 : 1, static_cast<char>(std::tolower(letter)));
    EXPECT_ERROR(decoded(read(golden_image(name))), format, "convert it");
  }
  EXPECT_ERROR(decoded("1234ftypheic"), "HEIC");
  EXPECT_ERROR(decoded("<html>404</html>"), "neither a JPEG nor a PNG", "web page");
  EXPECT_ERROR(decoded("version https://git-lfs.github.com/spec/v1"), "git lfs pull");
  EXPECT_ERROR(data::read_image(folder()), "is a folder");
}

TEST_F(ImageFiles, LimitsHold) {
  EXPECT_EQ(data::read_image(write(png), {.max_pixels = 117}).numel(), 3 * 117);
  EXPECT_ERROR(data::read_image(write(png), {.max_pixels = 116}), "13 pixels wide and 9 high");
  const auto claiming = [&](const char* size) {
    return std::string(jpeg).replace(jpeg.find("\xFF\xC0") + 5, 4, size);
  };
  EXPECT_ERROR(decoded(claiming("\xF0\x01\xF0\x01")), "61441 pixels wide", "268435456");
  EXPECT_ERROR(decoded(claiming("\x10\x01\x10\x01")), "is cut off");

  std::filesystem::resize_file(write(jpeg, "sparse"), (1 << 30) + 1);
  EXPECT_ERROR(data::read_image(folder() + "/sparse"), "more than 1 GiB");

  // A first scan may be repeated.
  std::string scans = read(golden_image("progressive.jpg"));
  const size_t start = scans.find("\xFF\xDA");
  std::string scan = scans.substr(start, scans.find("\xFF\xC4", start) - start);
  scan[13] = 0;  // With all bits of its coefficients.
  for (int i = 0; i < 256; ++i) scans.insert(start, scan);
  EXPECT_ERROR(decoded(scans), "more than 256 scans");
}

TEST(Exif, DamagedDataHasNoOrientation) {
  const std::string exif("MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6", 20);
  EXPECT_EQ(detail::exif_orientation(exif), 6);
  EXPECT_EQ(detail::exif_orientation(exif.substr(0, 13) + std::string("\4\0\0\0\1\0\0\0\3", 9)), 3);
  for (size_t size = 0; size < exif.size(); ++size)
    EXPECT_FALSE(detail::exif_orientation(exif.substr(0, size))) << size;
  EXPECT_FALSE(detail::exif_orientation(std::string(exif).replace(19, 1, "\x09")));
  EXPECT_FALSE(detail::exif_orientation(std::string(exif).replace(4, 4, "\xFF\xFF\xFF\xFF")));
}

TEST_F(ImageFiles, AWrittenPngIsReadBack) {
  const std::string path = folder() + "/out.png";
  const Tensor image = from_pillow("read/rgb.png");
  data::write_png(path, image);
  EXPECT_ERROR(data::write_png(path, image.to(DType::f32)), "write_png", "f32 [3, 35, 50]");
  EXPECT_ERROR(data::write_png(path, image.permute({1, 2, 0})), "1 to 4 channels");
  EXPECT_TRUE(is_as_in_pillow(data::read_image(path), "read/rgb.png"));

  data::write_png(path, tensor({10, 20, 255, 0}, {2, 1, 2}, DType::u8));
  EXPECT_TRUE(near(data::read_image(path, {.background = {{1, 2, 3}}}), {10, 1, 10, 2, 10, 3}));
}

TEST_F(ImageFiles, AFolderPassesOverStrayFiles) {
  for (const char* name :
       {"dogs/b.JPG", "dogs/a.Jpeg", "dogs/more/c.png", "Élan/x.jpg", "cats/z.jfif", "cover.jpg",
        "cats/notes.txt", "cats/._z.jpg", "cats/.DS_Store", "cats/Thumbs.db", "__MACOSX/cats/y.jpg",
        ".ipynb_checkpoints/x.png", "dogs/@eaDir/b.JPG/small.jpg"}) {
    put(name);
  }
  std::filesystem::create_directory_symlink("..", folder() + "/dogs/more/up");
  std::filesystem::create_directory_symlink("..", folder() + "/dogs/top");
  const data::ImageFolder images(folder());
  using Names = std::vector<std::string>;
  EXPECT_EQ(images.classes(), Names({"cats", "dogs", "Élan"}));
  Names found;
  for (const auto& [path, label] : images.samples())
    found.push_back(std::to_string(label) + path.substr(folder().size()));
  EXPECT_EQ(found, Names({"0/cats/z.jfif", "1/dogs/a.Jpeg", "1/dogs/b.JPG", "1/dogs/more/c.png",
                          "2/Élan/x.jpg"}));
  EXPECT_EQ(images.skipped(), Names({folder() + "/cats/notes.txt", folder() + "/cover.jpg"}));
  Generator generator(0);
  EXPECT_TRUE(is_as_in_pillow(images.get(4, generator)["image"], "read/rgb.jpg"));
  EXPECT_ERROR(images.get(5, generator), "no image 5; it has 5");
}

TEST_F(ImageFiles, AFolderLosesNoDataUnnoticed) {
  EXPECT_ERROR(data::ImageFolder(folder() + "/missing"), "missing' cannot be listed");
  put("a.jpg");
  EXPECT_ERROR(data::ImageFolder(folder()), "one for each class");
  put("cats/a.HEIC");
  EXPECT_ERROR(data::ImageFolder(folder()), "a.HEIC", "skip_other_formats");
  EXPECT_ERROR(data::ImageFolder(folder(), {.skip_other_formats = true}), "cats' has no", "a.HEIC");
  put("cats/b.jpg");
  EXPECT_EQ(data::ImageFolder(folder(), {.skip_other_formats = true}).skipped().size(), 2);
}

TEST_F(ImageFiles, AFolderFeedsALoaderWithWorkers) {
  put("a/1.jpg");
  put("a/2.png", "rgb.png");
  put("b/3.jpg", "cmyk.jpg");
  const auto crop = [](const Tensor& image, Generator& generator) {
    return data::random_resized_crop(image, 8, generator);
  };
  const data::ImageFolder images(folder(), {.transform = crop});
  const auto batch = [&](int workers) {
    io::ItemLoader loader(images, {.shuffle = false, .seed = 1, .workers = workers});
    return *loader.begin();
  };
  EXPECT_TRUE(near(batch(0)["label"], {0, 0, 1}));
  EXPECT_EQ(batch(0)["image"].shape(), Shape({3, 3, 8, 8}));
  EXPECT_TRUE(same_bits(batch(0)["image"], batch(3)["image"]));
}

std::string with_image_size(const std::string& name, const Size2d& size) {
  return name + "/" + std::to_string(size.height) + "x" + std::to_string(size.width);
}

TEST(ImageTransforms, HavePillowsBytes) {
  for_each_instruction_set([] {
    const Tensor rows = from_pillow("read/rgb.png");
    for (const Tensor& image : {rows, rows.permute({1, 2, 0}).clone().permute({2, 0, 1})}) {
      for (const Size2d size : {Size2d(11, 17), {1, 1}, {35, 9}, {4, 67}, {70, 3}}) {
        EXPECT_TRUE(is_as_in_pillow(data::resize(image, size), with_image_size("bilinear", size)));
        EXPECT_TRUE(is_as_in_pillow(data::resize(image, size, Interpolation::bicubic),
                                    with_image_size("bicubic", size)));
      }
      EXPECT_TRUE(is_as_in_pillow(data::resize(image, 12), "shorter_side"));
      for (const Size2d size : {Size2d(8, 9), {10, 7}, {38, 4}, {2, 55}}) {
        EXPECT_TRUE(
            is_as_in_pillow(data::center_crop(image, size), with_image_size("center_crop", size)));
      }
      EXPECT_TRUE(is_as_in_pillow(data::horizontal_flip(image), "flip"));
      EXPECT_TRUE(near(data::normalize(from_pillow("read/rgba.png"), {0.485, 0.456, 0.406},
                                       {0.229, 0.224, 0.225}),
                       values_of(from_pillow("normalize")), 0, 1e-6));
    }
  });
}

TEST(ImageTransforms, ACropThatNeverFitsIsTheMiddle) {
  Generator generator(0);
  const auto crop = [&](double min_ratio, double max_ratio) {
    return data::random_resized_crop(
        from_pillow("read/rgb.png"), {6, 5}, generator,
        {.min_area = 1, .min_ratio = min_ratio, .max_ratio = max_ratio});
  };
  EXPECT_TRUE(is_as_in_pillow(crop(0.25, 0.5), "tall_crop"));
  EXPECT_TRUE(is_as_in_pillow(crop(4, 5), "wide_crop"));
}

TEST(ImageTransforms, CropsAreDistributedAsTorchvisions) {
  // Its channels hold each pixel's row and column. A crop is enlarged, so its corners keep theirs.
  const Tensor places = Tensor::empty({2, 48, 64}, DType::u8, Device::cpu());
  places.slice(0, 0, 1).copy_from(arange(48).reshape({48, 1}));
  places.slice(0, 1, 2).copy_from(arange(64));
  constexpr int kDraws = 300;
  Generator generator(0);
  Values sums(4);
  Values squares(4);
  for (int draw = 0; draw < kDraws; ++draw) {
    const Tensor crop = data::random_resized_crop(places, {48, 64}, generator);
    const auto* row = crop.data<uint8_t>();
    const int64_t plane = crop.numel() / 2;
    const uint8_t* column = row + plane;
    const std::array<int, 4> box{*row, *column, row[plane - 1] - *row + 1,
                                 column[plane - 1] - *column + 1};
    for (int i = 0; i < 4; ++i) {
      sums[i] += box[i];
      squares[i] += box[i] * box[i];
    }
  }
  const Values expected = values_of(from_pillow("crop_statistics"));
  for (int i = 0; i < 4; ++i) {
    const double mean = sums[i] / kDraws;
    const double error = 3 * expected[4 + i] / std::sqrt(kDraws);
    EXPECT_NEAR(mean, expected[i], error) << i;
    EXPECT_NEAR(std::sqrt(squares[i] / kDraws - mean * mean), expected[4 + i], error) << i;
  }
}

TEST(ImageTransforms, AFlipHasItsChance) {
  const Tensor image = tensor({0, 1}, {1, 1, 2}, DType::u8).to(Device::cpu());
  Generator generator(0);
  int flips = 0;
  for (int i = 0; i < 1000; ++i)
    flips += *data::random_horizontal_flip(image, generator, 0.2).data<uint8_t>();
  EXPECT_NEAR(flips, 200, 40);
}

TEST(ImageTransforms, RefuseBadArguments) {
  const Tensor image = from_pillow("read/rgb.png");
  Generator generator(0);
  EXPECT_ERROR(data::resize(image.to(DType::f32), 8), "resize", "f32 [3, 35, 50]", "must be u8");
  EXPECT_ERROR(data::horizontal_flip(image.slice(1, 0, 0)), "not empty");
  EXPECT_ERROR(data::resize(image, {0, 4}), "{0, 4}");
  EXPECT_ERROR(data::resize(image, INT64_MAX), "2^28");
  EXPECT_ERROR(data::resize(image, 8, Interpolation::nearest), "bilinear or bicubic");
  EXPECT_ERROR(data::center_crop(image, {1, 2, 3}), "a height and a width");
  EXPECT_ERROR(data::random_resized_crop(image, 8, generator, {.min_ratio = 2}), "min_ratio is 2");
  EXPECT_ERROR(data::random_resized_crop(image, 8, generator, {.min_area = kNaN}), "min_area");
  EXPECT_ERROR(data::random_horizontal_flip(image, generator, 50), "chance is 50");
  EXPECT_ERROR(data::normalize(image, {0, 0}, {1}), "2 means");
  EXPECT_ERROR(data::normalize(image, {123.675}, {58}), "123.675", "from 0 to 1");
  EXPECT_ERROR(data::normalize(image, {0.5}, {0}), "deviation is 0");
}

}  // namespace
}  // namespace reel::test
