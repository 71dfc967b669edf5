#include <support/arrays.hpp>

#include <tenon/io/npy.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/ops/conv.hpp>

#include "command/tenon.hpp"

using namespace command;
using namespace tenon;

TEST_CASE("a streamed file takes a signal of any length, and can be timed and emitted") {
  const support::ScratchFolder folder;
  const std::string whole = folder.path("whole.onnx");
  const std::string blocks = folder.path("blocks.onnx");
  Graph g;
  const Var x = g.input("x", DType::f32, {1, 1, g.symbol("time")});
  g.output("y", conv(x, g.param("w", Array::of<float>({1, 1, 3}, {100, 10, 1})), {.pad = 1}));
  onnx::save(whole, g);
  check_holds(succeeds({"stream", whole, "-o", blocks, "--axis", "x:2", "--block", "2"}),
              "delay 1");

  save_npy(folder.path("x.npy"), Array::of<float>({1, 1, 5}, {1, 2, 3, 4, 5}).view());
  succeeds({"run", blocks, "-i", folder.path("x.npy"), "-o", folder.path("out")});
  support::check_close(load_npy(folder.path("out/output_0.npy")).view(),
                       Array::of<float>({1, 1, 5}, {0, 12, 123, 234, 345}).view());
  check_holds(succeeds({"bench", blocks, "--seconds", "0", "--json"}), "median_us");
  succeeds({"emit", blocks, "-o", folder.path("emitted"), "--library"});
  check_holds(support::read_file(folder.path("emitted/model.h")), "int model_process(");

  const auto with_axis = [&](const std::string& model, const std::string& axis) {
    return std::vector<std::string>{"stream", model, "-o",      folder.path("other.onnx"),
                                    "--axis", axis,  "--block", "2"};
  };
  check_fails(with_axis(whole, "x"), 2, "INPUT:AXIS");
  check_fails(with_axis(whole, "z:2"), 1, "no input 'z'");
  check_fails(with_axis(whole, "x:3"), 1, "has no axis 3");
  check_fails(with_axis(blocks, "x:2"), 1, "already has state");
}
