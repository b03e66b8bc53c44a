// The derivatives of max and min: a contraction in which a term counts only for the edge that
// won it. Going from each winner to its edge costs rows x width, however many edges there are.
#pragma once

#include "cpu/dispatch.h"
#include "cpu/layout.h"
#include "cpu/operand.h"

namespace mpk {

class RoutePlan {
 public:
  // Sums of half-precision terms need `wide_out`, an output in float32.
  RoutePlan(DType dtype, bool wide_out, const char* op, const Shapes& shapes, const Shape& winners);

  // Adds to `out`, which starts as zeros. Every operand needs an index. The walk is the one that
  // found the winners. `rows_collide` says that edges of different rows may share a row of the
  // output.
  void run(const Walk& walk, const Operand& a, const Operand& b, const Operand& out,
           const int32_t* winners, bool rows_collide, int threads) const;

  // One term's offset in each kind of row.
  struct Term {
    int32_t a, b, out, winner;
  };
  struct Part;

 private:
  std::vector<Term> terms_;  // ordered by output
  bool in_order_;            // nothing is broadcast or summed
  int64_t out_width_, winners_width_;
  void (*kernel_)(const Part&) = nullptr;
};

}  // namespace mpk
