// Cofactor's C++ interface. Link to cofactor::cofactor.
#pragma once

#include "cofactor/autograd/gradient.h"
#include "cofactor/autograd/gradient_check.h"
#include "cofactor/autograd/rule.h"
#include "cofactor/frontends/npy/npy.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/ops/elementwise/complex.h"
#include "cofactor/ops/elementwise/elementwise.h"
#include "cofactor/ops/index/index.h"
#include "cofactor/ops/linalg/linalg.h"
#include "cofactor/ops/matmul/matmul.h"
#include "cofactor/ops/reduce/reduce.h"
#include "cofactor/ops/shape/shape.h"
#include "cofactor/runtime/builder.h"
#include "cofactor/runtime/cpu/thread_pool.h"
#include "cofactor/runtime/registry.h"
#include "cofactor/runtime/session.h"
