#pragma once

#include "cpu/kernels.h"

namespace mpk {

// The softmax of `values` over each row's edges. With a `gradient`, `values` is such a softmax
// and the result is the gradient of its scores.
void softmax(const InstructionSet& isa, DType dtype, const EdgeOrder& order, int64_t width,
             const Operand& values, const Operand& gradient, const Operand& out, int threads);

}  // namespace mpk
