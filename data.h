#pragma once

// Readers of users' own data: tables, images and tokenizers. The CMake target is reel::data.

#include <reel/reel.h>
