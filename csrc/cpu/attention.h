#pragma once

#include "cpu/kernels.h"

namespace mpk {

// Where a pass leaves its results. A gradient that is not wanted has no data.
struct AttentionGradients {
  Operand own, values, bias, weight, scores;
  double* vector;  // added to, by both passes
};

class AttentionPlan {
 public:
  AttentionPlan(const InstructionSet& isa, DType dtype, Score score);

  void forward(const Attention& inputs, const Operand& out, void* state, int threads) const;

  // Turns the forward pass's softmax state into the backward statistics: see AttentionPass.
  void prepare(const Attention& inputs, const Operand& out, const Operand& gradient, void* state,
               void* statistics, int threads) const;

  // One of the two passes: by destination or by source.
  void backward(const Attention& inputs, const Operand& gradient, const Operand& statistics,
                const AttentionGradients& gradients, int threads) const;

 private:
  DType dtype_;
  Score score_;
  AttentionKernels kernels_;
};

// 1 where dropout keeps an edge and head, and 0 elsewhere.
void draw_dropout(uint64_t seed, uint32_t threshold, int64_t edges, int64_t heads, uint8_t* kept,
                  int threads);

}  // namespace mpk
