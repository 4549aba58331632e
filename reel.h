#pragma once

// The whole public interface.

#include <reel/autograd/accumulators.h>
#include <reel/autograd/engine.h>
#include <reel/autograd/gradcheck.h>
#include <reel/autograd/op.h>
#include <reel/autograd/recompute.h>
#include <reel/autograd/reports.h>
#include <reel/autograd/trace.h>
#include <reel/autograd/tracer.h>
#include <reel/autograd/variable.h>
#include <reel/backend/instruction_set.h>
#include <reel/backend/memory.h>
#include <reel/backend/threads.h>
#include <reel/base/error.h>
#include <reel/hooks/gradient_hooks.h>
#include <reel/io/data_loader.h>
#include <reel/io/idx.h>
#include <reel/io/mnist.h>
#include <reel/nn/activations.h>
#include <reel/nn/init.h>
#include <reel/nn/linear.h>
#include <reel/nn/module.h>
#include <reel/nn/sequential.h>
#include <reel/ops/elementwise.h>
#include <reel/ops/losses.h>
#include <reel/ops/matmul.h>
#include <reel/ops/reduce.h>
#include <reel/ops/softmax.h>
#include <reel/ops/views.h>
#include <reel/optim/optimizer.h>
#include <reel/tensor/add.h>
#include <reel/tensor/random.h>
#include <reel/tensor/selected_rows.h>
#include <reel/tensor/tensor.h>
