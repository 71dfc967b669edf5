// Ranks one small web twice: with the declared model, and with a model exported from PyTorch.
//
//   pagerank tests/cases/dynamic/pagerank_loop/model.onnx
#include <iostream>

#include <tenon/onnx.hpp>
#include <tenon/runtime.hpp>

#include "pagerank.hpp"

using tenon::Index;
using tenon::Tensor;

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " PAGERANK.onnx\n";
    return 2;
  }
  using Ranks = Tensor<float, 5>;
  using Ends = Tensor<Index, 6>;
  const Ends source{0, 0, 1, 2, 3, 3};
  const Ends target{1, 2, 2, 0, 2, 4};
  const Ranks start{1, 1, 1, 1, 1};
  const Tensor<Index> rounds{100};

  tenon::BoundedModel<example::pagerank, tenon::up_to(example::vertices, 100),
                      tenon::up_to(example::edges, 1000)>
      declared;
  Ranks ranks;
  declared(source, target, start, rounds, ranks);

  const tenon::TypedSession<Ranks(Ends, Ends, Ranks, Tensor<Index>)> imported(
      tenon::onnx::load(argv[1]));
  const Ranks imported_ranks = imported(source, target, start, rounds);

  std::cout << "declared " << ranks << "\nimported " << imported_ranks << '\n';
  return item(amax(abs(ranks - imported_ranks))) < 1e-6 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
