#pragma once

#include <vector>

#include "cpu/kernels.h"

namespace mpk {

// The builds of the kernels that this processor runs, best first.
const std::vector<InstructionSet>& instruction_sets();

}  // namespace mpk
