// Interprets one pass of an edge program, over tiles of edges that stay in the first-level cache.
#pragma once

#include <string>
#include <vector>

#include "cpu/diagonal_blocks.h"
#include "cpu/instruction.h"
#include "cpu/schedule.h"

namespace mpk {

constexpr int kMaxTileSize = 256, kMaxProgramTask = 1024;

// An instruction whose buffers have numbers and no addresses yet.
struct Step {
  struct Argument {
    int number;
    bool is_operand, repeats;
  };
  std::string name;
  DType dtype;  // of the tensor that it reads or writes, if any
  int64_t width;
  Argument out;  // A reduction's is its result.
  std::vector<Argument> args;
  int64_t number, length, count, pitch;
  std::vector<int32_t> starts;
};

struct Buffer {
  int64_t width;      // 0 if it holds a number that all edges and columns share
  bool is_invariant;  // whether all edges have the same row, which is then computed only once
  bool repeats_row;   // whether steps that take rows read only the first
};

// What is known of an operand before the call.
struct OperandUse {
  char place;  // 'u', 'v' or 'e', or else 's' for shared and 't' for a table
  bool by_row, by_lookup;
  bool is_sequential;  // whether the edges take its rows one after another
  bool is_output;
  int element_size;
  int64_t width;
};

class ProgramPlan {
 public:
  ProgramPlan(const InstructionSet& isa, DType computed, std::vector<Step> steps,
              const std::vector<Buffer>& buffers, std::vector<OperandUse> uses);
  ProgramPlan(const ProgramPlan&) = delete;  // The instructions point into the steps.

  const std::vector<OperandUse>& uses() const { return uses_; }

  // With `blocks` the edges come as they are stored, and steps may add to the rows at both ends.
  void run(const EdgeOrder& order, const int32_t* edge_ids, const DiagonalBlocks* blocks,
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
  struct Prefetch {
    size_t before_step;
    int operand;
    int64_t offset, bytes;  // from the tile's first row
  };
  struct Call;
  struct Workspace;

  void plan_prefetches();
  void set_up(const Call& call, Workspace& space) const;
  void clear_sums(const Call& call, int64_t block) const;
  void find_rows(const Call& call, const Task& task, Workspace& space) const;
  void run_task(const Call& call, int64_t number, Workspace& space) const;
  void merge(const Call& call, const Reduction& reduction, const Hub& hub) const;

  std::vector<Step> steps_;
  std::vector<OperandUse> uses_;
  std::vector<Instruction> set_up_, instructions_;
  std::vector<Prefetch> prefetches_;
  std::vector<Reduction> reductions_;
  int64_t scratch_bytes_ = 0, work_ = 0, kept_bytes_[2] = {};
  int tile_size_, task_size_;
};

}  // namespace mpk
