// As main.cpp, for reel::dist.

#include "dist.h"
#include "dist_muon.h"

int main() {}
