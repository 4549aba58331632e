#pragma once

// Eigen, on the calling thread and under another name. A program that compiles Eigen with wider
// vectors has functions of the same names that align their memory differently, and the linker
// would keep one copy for both.
#define EIGEN_DONT_PARALLELIZE
#define Eigen ReelEigen
#include <Eigen/Core>
