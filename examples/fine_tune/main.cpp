// Teaches an imported Fashion-MNIST classifier to recognise clothes upside down, by training its
// last layer alone.
#include <cstdio>

#include <tenon/onnx.hpp>
#include <tenon/train.hpp>

#include "../fashion_mnist/data.hpp"

namespace {

using namespace tenon;
using example::Split;

Split upside_down(Split split) {
  for (auto image = split.images.begin(); image != split.images.end(); image += example::pixels)
    std::reverse(image, image + example::pixels);
  return split;
}

void fine_tune(const std::string& from, const std::string& to) {
  Graph model = onnx::load(from);
  const Split data = upside_down(example::read_split(example::data_folder(), "train"));
  const Split test = upside_down(example::read_split(example::data_folder(), "t10k"));
  std::printf("before: %.2f%% correct\n", example::accuracy(model, test));

  const Graph loss = with_loss(model, [](Var scores) {
    return cross_entropy(scores, scores.graph().input("label", DType::i64, {1}));
  });
  Trainer trainer(loss, {}, AdamW{}, {.trained = {"head.weight", "head.bias"}});
  for (Index i = 0; i < data.size(); ++i) {
    trainer.set_learning_rate(0.002 *
                              (1 - static_cast<double>(i) / static_cast<double>(data.size())));
    trainer.step({data.image_batch(i, 1), data.label_batch(i, 1)});
  }

  model.set_weights(trainer.weights());
  std::printf("after:  %.2f%% correct\n", example::accuracy(model, test));
  onnx::save(to, model);
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    (void)std::fprintf(stderr, "usage: fine_tune examples/fashion_mnist/model.onnx OUT.onnx\n");
    return 2;
  }
  fine_tune(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "fine_tune: %s\n", error.what());
  return 1;
}
