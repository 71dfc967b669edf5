// Each of these is defined in the file of its name.
#pragma once

#include "command.hpp"

namespace tool {

void define_run(const Command& tenon);
void define_check(const Command& tenon);
void define_bench(const Command& tenon);
void define_versus(const Command& tenon);
void define_tune(const Command& tenon);
void define_inspect(const Command& tenon);
void define_optimize(const Command& tenon);
void define_sparsify(const Command& tenon);
void define_quantize(const Command& tenon);
void define_stream(const Command& tenon);
void define_compare(const Command& tenon);
void define_emit(const Command& tenon);
void define_grad(const Command& tenon);

} // namespace tool
