#pragma once

// Readers of users' own data: tables, images and tokenizers. The CMake target is reel::data.

#include <reel/data/csv.h>
#include <reel/data/image_file.h>
#include <reel/data/image_folder.h>
#include <reel/data/image_transforms.h>
#include <reel/data/tokenizer.h>
#include <reel/reel.h>
