#include <reel/data/image_folder.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include <reel/base/internal/fail.h>
#include <reel/data/internal/ascii.h>

namespace reel::data {
namespace {

using ImageFolderEntry = std::filesystem::directory_entry;

bool is_named_one_of(const std::string& name, std::initializer_list<std::string_view> lower_case) {
  return std::ranges::find(lower_case, detail::ascii_lower_case(name)) != lower_case.end();
}

bool is_left_by_a_system(const std::string& name) {
  return name.starts_with('.') ||
         is_named_one_of(name, {"thumbs.db", "desktop.ini", "__macosx", "@eadir"});
}

bool is_jpeg_or_png(const std::filesystem::path& file) {
  return is_named_one_of(file.extension(), {".jpg", ".jpeg", ".jpe", ".jfif", ".png"});
}

bool is_another_picture(const std::filesystem::path& file) {
  return is_named_one_of(file.extension(),
                         {".avif", ".bmp", ".dng", ".gif", ".heic", ".heif", ".jp2", ".jxl", ".pgm",
                          ".ppm", ".tif", ".tiff", ".webp"});
}

std::vector<ImageFolderEntry> visible_entries(const std::filesystem::path& folder) {
  std::vector<ImageFolderEntry> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (!is_left_by_a_system(entry->path().filename())) entries.push_back(*entry);
  }
  if (error)
    detail::fail("ImageFolder: '{}' cannot be listed: {}", folder.string(), error.message());
  std::sort(entries.begin(), entries.end());
  return entries;
}

// A link that leads nowhere counts as a file, whose reading then says so.
bool leads_to_a_folder(const ImageFolderEntry& entry) {
  std::error_code ignored;
  return entry.is_directory(ignored);
}

// Links may lead in circles, or to one folder twice.
void list_class_files(const std::filesystem::path& folder, std::set<std::filesystem::path>& seen,
                      std::vector<std::filesystem::path>& files) {
  const std::vector<ImageFolderEntry> entries = visible_entries(folder);
  std::error_code ignored;  // It has just been listed.
  if (!seen.insert(canonical(folder, ignored)).second) return;
  for (const ImageFolderEntry& entry : entries)
    leads_to_a_folder(entry) ? list_class_files(entry, seen, files) : files.push_back(entry);
}

}  // namespace

ImageFolder::ImageFolder(const std::string& folder, ImageFolderOptions options)
    : options_(std::move(options)) {
  for (const ImageFolderEntry& entry : visible_entries(folder)) {
    if (!leads_to_a_folder(entry)) {
      skipped_.push_back(entry.path());
      continue;
    }
    std::error_code ignored;
    std::set<std::filesystem::path> seen{std::filesystem::canonical(folder, ignored)};
    std::vector<std::filesystem::path> files;
    list_class_files(entry, seen, files);
    const int64_t before = size();
    for (const std::filesystem::path& file : files) {
      if (is_jpeg_or_png(file)) {
        samples_.push_back({file, std::ssize(classes_)});
      } else if (options_.skip_other_formats || !is_another_picture(file)) {
        skipped_.push_back(file);
      } else {
        detail::fail(
            "ImageFolder: '{}' is neither a JPEG nor a PNG; convert it, or set skip_other_formats",
            file.string());
      }
    }
    if (size() == before) {
      detail::fail(
          "ImageFolder: the class '{}' has no JPEG or PNG file{}; add some, or remove it",
          entry.path().string(),
          files.empty() ? "" : fmt::format(", only others such as '{}'", files[0].string()));
    }
    classes_.push_back(entry.path().filename());
  }
  if (classes_.empty()) {
    detail::fail(
        "ImageFolder: '{}' holds no folder; it needs one for each class, with that class's images",
        folder);
  }
}

io::Item ImageFolder::get(int64_t index, Generator& generator) const {
  if (index < 0 || index >= size())
    detail::fail("ImageFolder: there is no image {}; it has {}", index, size());
  const Tensor image = read_image(samples_[index].path, options_.image);
  return {{"image", options_.transform ? options_.transform(image, generator) : image},
          {"label", samples_[index].label}};
}

}  // namespace reel::data
