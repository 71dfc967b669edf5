// How one layer is computed, and the text in which graphs and files keep that.
#pragma once

#include <tenon/core/error.hpp>
#include <tenon/ir/text.hpp>
#include <tenon/kernels/common/pinned_blocks.hpp>

namespace tenon::inline TENON_ABI {

/// For `pin`: `{.algorithm = KernelChoice::Algorithm::winograd_2, .tile_vectors = 2}`. What is left
/// out, or does not apply to the layer, is up to the cost model. A size is brought to the nearest
/// that the kernel can take. No choice changes a result beyond rounding.
struct KernelChoice {
  enum class Algorithm : std::uint8_t { automatic, direct, winograd_2, winograd_4 };
  enum class Code : std::uint8_t { automatic, kernel, generated };

  Algorithm algorithm = Algorithm::automatic; ///< of a convolution
  int tile_vectors = 0;                       ///< the width of the register tile
  int block_rows = 0;  ///< the rows or pixels that pass over a panel of weights together
  int block_depth = 0; ///< the terms of a sum, or channels of a depthwise layer, done at once
  int strip = 0;       ///< the lines, Winograd tiles or pixels of a sparse layer done at once
  bool dense = false;  ///< expands a sparse weight at load, for the dense kernels
  bool channels_last = false;  ///< keeps a dense convolution in NHWC where it would read NCHW
  bool alone = false;          ///< keeps a convolution and its neighbours out of a pipeline
  bool one_thread = false;     ///< leaves the other threads idle
  Code code = Code::automatic; ///< in a session that has a `Jit`

  friend constexpr bool operator==(const KernelChoice&, const KernelChoice&) = default;
};

namespace detail {

/// One member of a `KernelChoice`. Files hold these names, so they never change.
struct ChoiceSetting {
  std::string_view name;
  int most;
  std::string_view words = {}; ///< for the values from 1 on, unless those are numbers
};

/// More than any cache holds, and too little for a product of such sizes to overflow.
inline constexpr int largest_pinned_size = 1 << 20;

/// Calls `visit(setting, member)` for each member.
template <class Choice, class Visit>
constexpr void for_each_setting(Choice& choice, const Visit& visit) {
  visit(ChoiceSetting{"algorithm", 3, "direct winograd_2 winograd_4"}, choice.algorithm);
  visit(ChoiceSetting{"tile_vectors", largest_pinned_size}, choice.tile_vectors);
  visit(ChoiceSetting{"block_rows", largest_pinned_size}, choice.block_rows);
  visit(ChoiceSetting{"block_depth", largest_pinned_size}, choice.block_depth);
  visit(ChoiceSetting{"strip", largest_pinned_size}, choice.strip);
  visit(ChoiceSetting{"dense", 1, "true"}, choice.dense);
  visit(ChoiceSetting{"channels_last", 1, "true"}, choice.channels_last);
  visit(ChoiceSetting{"alone", 1, "true"}, choice.alone);
  visit(ChoiceSetting{"one_thread", 1, "true"}, choice.one_thread);
  visit(ChoiceSetting{"code", 2, "kernel generated"}, choice.code);
}

/// Removes from `text` what comes before the first `end`, and that too, and returns the former.
constexpr std::string_view take_until(std::string_view& text, char end) {
  std::size_t length = 0;
  while (length < text.size() && text[length] != end) ++length;
  const std::string_view head = text.substr(0, length);
  text.remove_prefix(lesser(length + 1, text.size()));
  return head;
}

/// Such as `algorithm=direct strip=4`.
constexpr Text choice_text(const KernelChoice& choice) {
  Text text;
  for_each_setting(choice, [&](const ChoiceSetting& setting, auto member) {
    const int value = static_cast<int>(member);
    if (value == 0) return;
    if (value < 0 || value > setting.most)
      fail(ErrorKind::bad_input, setting.name, " must be from 0 to ", setting.most, ", not ",
           value);
    text += Text(text.view().empty() ? "" : " ", setting.name, '=');
    std::string_view words = setting.words;
    for (int i = 1; i < value && !words.empty(); ++i) take_until(words, ' ');
    if (words.empty()) text += value;
    else text += take_until(words, ' ');
  });
  return text;
}

/// Zero unless `text` is one of the setting's values.
constexpr int setting_value(const ChoiceSetting& setting, std::string_view text) {
  int value = 0;
  for (std::string_view words = setting.words; !words.empty(); ++value)
    if (take_until(words, ' ') == text) return value + 1;
  if (value != 0) return 0;
  for (const char digit : text) {
    if (digit < '0' || digit > '9' || value > setting.most) return 0;
    value = 10 * value + (digit - '0');
  }
  return value > setting.most ? 0 : value;
}

/// Reads what `choice_text` wrote. Errors name the metadata `key`.
constexpr KernelChoice parse_choice(std::string_view text, std::string_view key) {
  constexpr std::size_t longest_quote = 60;
  KernelChoice choice;
  while (!text.empty()) {
    const std::string_view item = take_until(text, ' ');
    std::string_view rest = item;
    const std::string_view name = take_until(rest, '=');
    int value = 0;
    for_each_setting(choice, [&]<class Member>(const ChoiceSetting& setting, Member& member) {
      if (setting.name != name) return;
      value = setting_value(setting, rest);
      member = static_cast<Member>(value);
    });
    if (value == 0)
      fail("the model's metadata '", key, "' is damaged: '", item.substr(0, longest_quote),
           "' is no choice of kernel");
  }
  return choice;
}

constexpr PinnedBlocks pinned_blocks(const KernelChoice& choice) {
  return {choice.block_rows, choice.block_depth, choice.strip};
}

/// Notes in `taken` the sizes that a spec came to.
constexpr void note_blocks(KernelChoice& taken, Index vectors, const PinnedBlocks& blocks) {
  const auto size = [](Index count) {
    return static_cast<int>(lesser<Index>(count, largest_pinned_size));
  };
  taken.tile_vectors = size(vectors);
  taken.block_rows = size(blocks.rows);
  taken.block_depth = size(blocks.depth);
  taken.strip = size(blocks.strip);
}

} // namespace detail
} // namespace tenon::inline TENON_ABI
