// Interprets one pass of an edge program, over tiles of edges that stay in the first-level cache.
#pragma once

#include <string>
#include <vector>

#include "cpu/instruction.h"
#include "cpu/schedule.h"

namespace mpk {

// An instruction whose buffers have numbers and no addresses yet.
struct Step {
  std::string name;
  DType dtype;  // of the tensor that it reads or writes, if any
  int64_t width;
  int out;  // -1 for stores and reductions
  std::vector<int> args;
  int64_t number, length, count, pitch;
  std::vector<int32_t> starts;
};

class ProgramPlan {
 public:
  // `widths` are the buffers'. One of width 0 holds a number that all edges and columns share.
  ProgramPlan(const InstructionSet& isa, DType computed, std::vector<Step> steps,
              const std::vector<int64_t>& widths);
  ProgramPlan(const ProgramPlan&) = delete;  // The instructions point into the steps.

  void run(const EdgeOrder& order, const int32_t* edge_ids,
           const std::vector<ProgramOperand>& operands, const std::vector<double>& constants,
           int threads) const;

 private:
  // Its unfinished results are kept for each chunk of a hub, or for each task if it is shared.
  struct Reduction {
    Instruction instruction;
    DType dtype;
    Reducer reducer;
    bool is_shared;
    int64_t offset, bytes;  // among those kept
  };
  struct Call;
  struct Workspace;

  void run_task(const Call& call, int64_t number, Workspace& space) const;
  void merge(const Call& call, const Reduction& reduction, const Hub& hub) const;

  std::vector<Step> steps_;
  std::vector<Instruction> set_up_, instructions_;
  std::vector<Reduction> reductions_;
  int64_t scratch_bytes_ = 0, work_ = 0, kept_bytes_[2] = {};
  int tile_size_, task_size_;
};

}  // namespace mpk
