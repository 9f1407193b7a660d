// Chooses among the kernel tables at run time.
#pragma once

#include <string>
#include <vector>

namespace eigenpack {

std::vector<std::string> supported_kernels();  // widest first
void select_kernels(const std::string& name);

}  // namespace eigenpack
