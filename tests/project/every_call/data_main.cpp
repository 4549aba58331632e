// As main.cpp, for reel::data.

#include "data_csv.h"
#include "data_images.h"
#include "data_tokenizer.h"

int main() {}
