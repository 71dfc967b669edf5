// Fashion-MNIST (Xiao, Rasul and Vollgraf, 2017; MIT licence), as Debian's dataset-fashion-mnist
// installs it.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <zlib.h>

#include <tenon/runtime.hpp>

namespace example {

using tenon::Index;

inline constexpr Index side = 28;
inline constexpr Index pixels = side * side;

struct Split {
  std::vector<float> images; ///< from 0 to 1
  std::vector<Index> labels;

  Index size() const { return std::ssize(labels); }

  // These two borrow the split's memory.
  tenon::Array image_batch(Index first, Index count) const {
    return tenon::Array::borrow(tenon::DType::f32, {count, 1, side, side},
                                images.data() + first * pixels);
  }
  tenon::Array label_batch(Index first, Index count) const {
    return tenon::Array::borrow(tenon::DType::i64, {count}, labels.data() + first);
  }
};

inline std::string data_folder() {
  const char* const chosen = std::getenv("FASHION_MNIST_DIR");
  return chosen != nullptr ? chosen : "/usr/share/datasets/fashion-mnist";
}

/// The bytes of a compressed IDX file that follow its header.
inline std::vector<unsigned char> read_idx(const std::string& path, int header_bytes) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rb"), gzclose);
  if (file == nullptr)
    throw std::runtime_error("cannot open " + path +
                             "; install dataset-fashion-mnist, or set FASHION_MNIST_DIR");
  std::vector<unsigned char> bytes;
  std::vector<unsigned char> block(1U << 16U);
  gzseek(file.get(), header_bytes, SEEK_SET);
  for (int count = 0; (count = gzread(file.get(), block.data(), 1U << 16U)) > 0;)
    bytes.insert(bytes.end(), block.begin(), block.begin() + count);
  return bytes;
}

/// `name` is "train" or "t10k".
inline Split read_split(const std::string& folder, const std::string& name) {
  const auto images = read_idx(folder + "/" + name + "-images-idx3-ubyte.gz", 16);
  const auto labels = read_idx(folder + "/" + name + "-labels-idx1-ubyte.gz", 8);
  if (labels.empty() || std::ssize(images) != std::ssize(labels) * pixels)
    throw std::runtime_error(folder + ": the '" + name + "' images and labels do not match");
  Split split{{images.begin(), images.end()}, {labels.begin(), labels.end()}};
  for (float& pixel : split.images) pixel /= 255;
  return split;
}

/// The percentage that `model`, which takes one image, classifies correctly.
inline double accuracy(const tenon::Graph& model, const Split& split) {
  const tenon::Session session(model);
  Index correct = 0;
  for (Index i = 0; i < split.size(); ++i) {
    const tenon::Array result = session.run({split.image_batch(i, 1)})[0];
    const auto scores = result.values<float>();
    const Index guess = std::max_element(scores.begin(), scores.end()) - scores.begin();
    correct += guess == split.labels[static_cast<std::size_t>(i)] ? 1 : 0;
  }
  return 100.0 * static_cast<double>(correct) / static_cast<double>(split.size());
}

} // namespace example
