// As main.cpp, for reel::dist.

#include "dist.h"

int main() {}
