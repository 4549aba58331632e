#include <reel/data.h>

int main() {}
