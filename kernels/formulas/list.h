#pragma once

#include <reel/kernels/formulas/activations.h>
#include <reel/kernels/formulas/elements.h>
#include <reel/kernels/formulas/elementwise.h>
#include <reel/kernels/formulas/gamma.h>
#include <reel/kernels/formulas/losses.h>
#include <reel/kernels/formulas/masking.h>
#include <reel/kernels/formulas/rounding.h>
#include <reel/kernels/formulas/special_functions.h>

// The functions that get kernels, from the list at the end of each of those files. The first kind
// can also be operations of a program.
#define REEL_PROGRAM_FORMULAS(X) \
  REEL_ARITHMETIC_FORMULAS(X)    \
  REEL_CURVE_FORMULAS(X)         \
  REEL_BOUND_FORMULAS(X)         \
  REEL_ACTIVATION_FORMULAS(X)    \
  REEL_ROUNDING_FORMULAS(X)      \
  REEL_GAMMA_FORMULAS(X)         \
  REEL_SPECIAL_FORMULAS(X)
#define REEL_FORMULAS(X) REEL_PROGRAM_FORMULAS(X) REEL_LOSS_FORMULAS(X) REEL_MASKING_FORMULAS(X)
