// Prunes the Fashion-MNIST classifier, wins its accuracy back by fine-tuning, and saves it sparse.
#include <cstdio>
#include <filesystem>

#include <tenon/bench/latency.hpp>
#include <tenon/onnx.hpp>
#include <tenon/train.hpp>

#include "../fashion_mnist/data.hpp"

namespace {

using namespace tenon;
using example::Split;

void report(const char* stage, const Graph& model, const Split& test) {
  const Session session(model);
  const Vec<Array> image{test.image_batch(0, 1)};
  const double time = detail::measure_latency([&] { session.run(image); }, 0.5).median_us;
  std::printf("%-12s %.2f%% correct, %.1f us an image\n", stage, example::accuracy(model, test),
              time);
}

/// Only the stored blocks are weights now, so the zeros stay.
void fine_tune(Graph& model, const Split& data) {
  const Graph loss = with_loss(model, [](Var scores) {
    return cross_entropy(scores, scores.graph().input("label", DType::i64, {1}));
  });
  Trainer trainer(loss, {}, AdamW{});
  for (Index i = 0; i < data.size(); ++i) {
    const double done = static_cast<double>(i) / static_cast<double>(data.size());
    trainer.set_learning_rate(0.001 * (1 - done));
    trainer.step({data.image_batch(i, 1), data.label_batch(i, 1)});
  }
  model.set_weights(trainer.weights());
}

void prune(const std::string& from, const std::string& to) {
  const Split test = example::read_split(example::data_folder(), "t10k");
  const Graph dense = onnx::load(from);
  report("dense:", dense, test);

  // The first layer has too few weights to spare any.
  Graph sparse = sparsify(dense, {.prune = 0.9, .force = true, .keep = {"conv1.weight"}});
  report("pruned:", sparse, test);

  fine_tune(sparse, example::read_split(example::data_folder(), "train"));
  onnx::save(to, sparse);
  report("fine-tuned:", onnx::load(to), test);
  std::printf("the file went from %ju to %ju bytes\n", std::filesystem::file_size(from),
              std::filesystem::file_size(to));
}

} // namespace

int main(int argc, char** argv) try {
  if (argc != 3) {
    (void)std::fprintf(stderr,
                       "usage: prune_fashion_mnist examples/fashion_mnist/model.onnx OUT.onnx\n");
    return 2;
  }
  prune(argv[1], argv[2]);
  return 0;
} catch (const std::exception& error) {
  (void)std::fprintf(stderr, "prune_fashion_mnist: %s\n", error.what());
  return 1;
}
