// The derivatives of max and min: a contraction in which a term counts only for the edge that is
// its argmax. Scattering each term to that edge costs rows x width, however many edges there are.
#pragma once

#include <span>

#include "cpu/kernels.h"
#include "cpu/layout.h"

namespace mpk {

class ArgmaxScatterPlan {
 public:
  // Sums of half-precision terms need `wide_out`, an output in float32.
  ArgmaxScatterPlan(const InstructionSet& isa, DType dtype, bool wide_out, const char* op,
                    const Shapes& shapes, const Shape& argmax_shape);

  // Adds to `out`, which starts as zeros. Every operand needs an index, and the rows of `order`
  // are not reordered. `rows_collide` says that edges of different rows may share a row of the
  // output.
  void run(const EdgeOrder& order, const Operand& a, const Operand& b, const Operand& out,
           const int32_t* argmax, bool rows_collide, int threads) const;

  // One term's offset in each kind of row.
  struct Term {
    int32_t a, b, out, argmax;
  };

 private:
  std::vector<Term> terms_;  // ordered by output
  int64_t out_width_, argmax_width_;
  void (*kernel_)(const ArgmaxScatter&, std::span<const Term>) = nullptr;
  CopyScatterKernel copy_kernel_ = nullptr;  // if it is a copy, and nothing is broadcast or summed
};

}  // namespace mpk
