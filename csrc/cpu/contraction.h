// The two primitives. Without a reducer, `edgewise`, a generalised SDDMM:
//   out[e] = op(a[i(e)], b[j(e)])
// With one, `aggregate`, a generalised SpMM:
//   out[r] = reduce over the edges e of row r of op(a[i(e)], b[j(e)])
#pragma once

#include "cpu/kernels.h"
#include "cpu/layout.h"

namespace mpk {

// All that can be settled from types and shapes: the tiles of a row, and a kernel for each.
class ContractionPlan {
 public:
  ContractionPlan(const InstructionSet& isa, DType dtype, const char* op, Reducer reducer,
                  const Shapes& shapes, bool a_by_row, bool b_by_row, bool finds_argmax);
  ContractionPlan(const ContractionPlan&) = delete;  // The tiles point into the layout.

  void run(const EdgeOrder& order, Operand a, Operand b, const Operand& out, int32_t* argmax,
           int threads) const;

 private:
  // Without a fused aggregate kernel, `kernel` is an edgewise one, and `reduce` follows it.
  struct TilePlan {
    Tile tile;
    TileKernel kernel, reduce;
    bool has_row_loop;
  };
  struct Call;

  void run_task(const Call& call, const Task& task) const;

  DType dtype_;
  int op_;
  Reducer reducer_;
  bool swapped_;
  Layout layout_;
  std::vector<TilePlan> tiles_;
};

}  // namespace mpk
