#pragma once

// Training on several processes, over MPI. The CMake target is reel::dist.

#include <reel/dist/communicator.h>
#include <reel/dist/data_parallel.h>
#include <reel/dist/dgc_momentum.h>
#include <reel/dist/muon_with_adamw.h>
#include <reel/dist/sharded_optimizer.h>
#include <reel/dist/slicing.h>
#include <reel/dist/table.h>
#include <reel/reel.h>
