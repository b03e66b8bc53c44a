#pragma once

#include "cpu/kernels.h"

namespace mpk {

struct Schedule;

// Where a pass leaves its results. A gradient that is not wanted has no data.
struct AttentionGradients {
  Operand own, values, bias, weight;
  double* vector;  // added to, by both passes
};

class AttentionPlan {
 public:
  AttentionPlan(const InstructionSet& isa, DType dtype, Score score, HeadShape shape,
                bool keys_are_values);

  // The size of a PackedNodes.
  int64_t packed_bytes(bool of_sources, int64_t nodes) const;

  void forward(const Attention& inputs, const Operand& out, void* state, int threads) const;

  // Packs the destinations for both backward passes, with the statistics from the softmax's state.
  void prepare(const Attention& inputs, const Operand& out, const Operand& gradient, void* state,
               int threads) const;

  // One of the two passes: by destination or by source.
  void backward(const Attention& inputs, const AttentionGradients& gradients, int threads) const;

 private:
  int threads_for(int64_t rows, int threads) const;
  void pack(const AttentionPass& call, bool of_sources, int threads) const;

  template <class T>
  void run(AttentionKernels::GroupKernel kernel, const AttentionPass& call,
           const Schedule& schedule, int threads) const;

  DType dtype_;
  Score score_;
  int wide_bytes_ = 0;
  HeadLayout layout_{};
  AttentionKernels kernels_{};
};

// 1 where dropout keeps an edge and head, and 0 elsewhere.
void draw_dropout(uint64_t seed, uint32_t threshold, int64_t edges, int64_t heads, uint8_t* kept,
                  int threads);

}  // namespace mpk
