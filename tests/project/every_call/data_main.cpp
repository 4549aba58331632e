// As main.cpp, for reel::data.

#include <reel/data.h>

int main() {}
