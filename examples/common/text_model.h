#pragma once

#include <reel/reel.h>

#include <functional>
#include <string>
#include <vector>

// What the examples that learn to go on with a text share.

/// Cuts a vector of tokens into shuffled windows of this length. Each target is the next token.
reel::io::DataLoader windows_of(const reel::Tensor& tokens, int64_t length, int64_t batch_size,
                                uint64_t seed);

struct SplitWindows {
  reel::io::DataLoader training;
  std::vector<reel::io::Batch> held_out;  ///< None if the text is too short to spare a batch.
};

/// As `windows_of`, but it keeps up to 8 batches apart, and at most a tenth of the windows. They
/// are spread evenly over the text, whatever the seed. A shard gets its part of each batch.
SplitWindows split_windows_of(const reel::Tensor& tokens, int64_t length, int64_t batch_size,
                              uint64_t seed, reel::io::Shard shard = {});

/// Calls `step` on this many batches. After each tenth of them it prints the mean of the losses
/// that it returned, and then what `more_figures` gives. A run that resumes has `done` some.
void train_for(int64_t steps, reel::io::DataLoader& loader,
               const std::function<reel::Variable(const reel::io::Batch&)>& step,
               const std::function<std::string()>& more_figures = {}, int64_t done = 0);

/// Draws one of the 40 likeliest tokens. A lower temperature favours the likelier ones.
int64_t draw_token(const reel::Variable& logits, double temperature);
