// The derivatives of max and min: a contraction in which a term counts only for the edge that is
// its argmax. Scattering each term to that edge costs rows x width, however many edges there are.
#pragma once

#include "cpu/dispatch.h"
#include "cpu/layout.h"
#include "cpu/operand.h"

namespace mpk {

class ArgmaxScatterPlan {
 public:
  // Sums of half-precision terms need `wide_out`, an output in float32.
  ArgmaxScatterPlan(DType dtype, bool wide_out, const char* op, const Shapes& shapes,
                    const Shape& argmax_shape);

  // Adds to `out`, which starts as zeros. Every operand needs an index. `order` is the one that
  // `argmax` counts in. `rows_collide` says that edges of different rows may share a row of the
  // output.
  void run(const EdgeOrder& order, const Operand& a, const Operand& b, const Operand& out,
           const int32_t* argmax, bool rows_collide, int threads) const;

  // One term's offset in each kind of row.
  struct Term {
    int32_t a, b, out, argmax;
  };
  struct Part;

 private:
  std::vector<Term> terms_;  // ordered by output
  bool in_order_;            // nothing is broadcast or summed
  int64_t out_width_, argmax_width_;
  void (*kernel_)(const Part&) = nullptr;
};

}  // namespace mpk
