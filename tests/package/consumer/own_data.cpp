// Uses each part of reel::data, so that linking needs all of the libraries behind it.

#include <reel/data.h>

int main(int count, char** arguments) {
  if (count < 4) return 0;
  const reel::data::Table table = reel::data::read_csv(arguments[1]);
  const reel::Tensor image = reel::data::resize(reel::data::read_image(arguments[2]), 8);
  return static_cast<int>(reel::data::Tokenizer(arguments[3]).encode("text").size());
}
