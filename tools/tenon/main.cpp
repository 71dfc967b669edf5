// The `tenon` command.
#include "subcommands.hpp"

int main(int argc, char** argv) {
  return tool::dispatch(argc, argv, [](const tool::Command& tenon) {
    tool::define_run(tenon);
    tool::define_check(tenon);
    tool::define_bench(tenon);
    tool::define_versus(tenon);
    tool::define_tune(tenon);
    tool::define_inspect(tenon);
    tool::define_optimize(tenon);
    tool::define_sparsify(tenon);
    tool::define_quantize(tenon);
    tool::define_stream(tenon);
    tool::define_compare(tenon);
    tool::define_emit(tenon);
    tool::define_grad(tenon);
  });
}
