// Pairs the members of a struct with a model's inputs, outputs, state or weights, by name.
#pragma once

#include <tenon/expr/members.hpp>

namespace tenon::inline TENON_ABI::detail {

/// What a member may stand for.
struct NamedPort {
  Text name;
  DType dtype = DType::f32;
  Ints shape = {};
  bool is_needed = true;
  bool has_type = true; ///< whether the compiler is to check the member's
};

/// The name with one underscore between its runs of letters and digits, and none around them. So a
/// member `fc1_weight` can stand for `fc1.weight`, and `new_` for `new`.
constexpr Text as_words(std::string_view name) {
  Text words;
  bool is_apart = false;
  for (const char c : name) {
    const bool is_in_word = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
                            (c >= 'A' && c <= 'Z') || static_cast<unsigned char>(c) > 0x7F;
    if (is_in_word && is_apart) words += '_';
    if (is_in_word) words += c;
    is_apart = !is_in_word && !words.view().empty();
  }
  return words;
}

class MemberMatch {
public:
  /// `kind` is what messages call a port.
  constexpr MemberMatch(std::string_view kind, Span<NamedPort> ports, Span<Member> members,
                        bool writes)
      : member_of(Ints::filled(ports.size(), none)), kind_(kind), ports_(ports), members_(members),
        is_taken_(Vec<bool>::filled(members.size(), false)) {
    pair_up(true);
    pair_up(false);
    if (mistake.view().empty()) mistake = unpaired();
    for (Index i = 0; i < ports.size() && mistake.view().empty(); ++i)
      if (member_of[i] != none && ports[i].has_type)
        mistake = misfit(ports[i], members[member_of[i]], writes);
  }

  static constexpr Index none = -1;

  Ints member_of; ///< for each port
  Text mistake;   ///< empty if all fit

private:
  static constexpr Text type_of(DType dtype, IntSpan shape) {
    return type_text(Graph(), {.dtype = dtype, .shape = shape});
  }

  static constexpr Text type_note(const NamedPort& port) {
    if (!port.has_type) return {};
    return {", which is ", type_of(port.dtype, port.shape)};
  }

  static constexpr Ints without_ones(IntSpan shape) {
    Ints extents;
    for (const Index extent : shape)
      if (extent != 1) extents.push_back(extent);
    return extents;
  }

  /// Pairs what is still free. Names that differ only between their words must leave no choice.
  constexpr void pair_up(bool is_exact) {
    const auto key = [&](const Text& name) {
      return is_exact ? hash_text(name) : hash_text(as_words(name));
    };
    const Vec<bool> was_taken = is_taken_;
    Vec<Hash> keys;
    for (const Member& member : members_) keys.push_back(key(member.name));
    for (Index port = 0; port < ports_.size(); ++port) {
      if (member_of[port] != none) continue;
      const Hash wanted = key(ports_[port].name);
      for (Index i = 0; i < keys.size(); ++i) {
        if (keys[i] != wanted || was_taken[i]) continue;
        if (member_of[port] == none && !is_taken_[i]) {
          member_of[port] = i;
          is_taken_[i] = true;
        } else if (!is_exact) {
          mistake = Text("the member ", members_[i].name, " and the ", kind_, ' ',
                         ports_[port].name, " match, but one of them matches another name too");
        }
      }
    }
  }

  /// A misspelt member is both missing and surplus.
  constexpr Text unpaired() const {
    Text text;
    for (Index i = 0; i < ports_.size() && text.view().empty(); ++i)
      if (member_of[i] == none && ports_[i].is_needed)
        text = Text("the struct has no member for the ", kind_, ' ', ports_[i].name,
                    type_note(ports_[i]));
    for (Index i = 0; i < members_.size(); ++i)
      if (!is_taken_[i])
        return {text,           text.view().empty() ? "" : "; ",
                "the member ",  members_[i].name,
                " matches no ", kind_};
    return text;
  }

  constexpr Text misfit(const NamedPort& port, const Member& member, bool writes) const {
    const Text subject("the member ", member.name);
    const Text wanted(", but the ", kind_, ' ', port.name, " is ", type_of(port.dtype, port.shape));
    if (!member.has_elements)
      return {subject, " is not a tensor, a view, a number or an array of fixed size", wanted};
    const bool has_shape = member.is_typed ? member.shape == port.shape.span()
                                           : without_ones(member.shape) == without_ones(port.shape);
    if (member.dtype != port.dtype || !has_shape)
      return {subject, " is ", type_of(member.dtype, member.shape), wanted};
    if (writes && !member.is_writable) return subject + " is read-only, but is to be written";
    return {};
  }

  std::string_view kind_;
  Span<NamedPort> ports_;
  Span<Member> members_;
  Vec<bool> is_taken_;
};

/// A struct `S` beside `Ports`, which has their `kind`, their `list()`, and whether it `is_valid`:
/// it is not after a compile error.
template <class Ports, class S, bool Writes> struct Binding {
  static constexpr Text text() {
    if (!Ports::is_valid) return {};
    const Vec<NamedPort> ports = Ports::list();
    const Vec<Member> members = members_of<S>();
    return MemberMatch(Ports::kind, ports, members, Writes).mistake;
  }

  static constexpr bool is_sound() { return Ports::is_valid && text().view().empty(); }

  /// The position of a leaf for each of the first `Count` ports.
  template <Index Count> static constexpr std::array<Index, Count> positions() {
    const Vec<NamedPort> ports = Ports::list();
    const Vec<Member> members = members_of<S>();
    const MemberMatch match(Ports::kind, ports, members, Writes);
    std::array<Index, Count> found = {};
    for (Index i = 0; i < Count; ++i) found.data()[i] = match.member_of[i];
    return found;
  }
};

/// The structs of one call.
template <class InputPorts, class In, class OutputPorts, class Out> struct CallBinding {
  using Inputs = Binding<InputPorts, const In, false>;
  using Outputs = Binding<OutputPorts, std::remove_reference_t<Out>, true>;

  static constexpr Text text() {
    if (Text mistake = Inputs::text(); !mistake.view().empty()) return mistake;
    return Outputs::text();
  }

  /// Calls `model` with the inputs and then the outputs, each in the order of its ports.
  template <class Model> TENON_INLINE static void call(Model& model, const In& in, Out& out) {
    if constexpr (Inputs::is_sound() && Outputs::is_sound())
      call_with(model, leaves_of(in), leaves_of(out),
                std::make_integer_sequence<Index, InputPorts::count>{},
                std::make_integer_sequence<Index, OutputPorts::count>{});
  }

private:
  template <Index... I, Index... O>
  TENON_INLINE static void call_with(auto& model, [[maybe_unused]] auto&& inputs,
                                     [[maybe_unused]] auto&& outputs,
                                     std::integer_sequence<Index, I...> /*inputs*/,
                                     std::integer_sequence<Index, O...> /*outputs*/) {
    [[maybe_unused]] constexpr auto input_at = Inputs::template positions<sizeof...(I)>();
    [[maybe_unused]] constexpr auto output_at = Outputs::template positions<sizeof...(O)>();
    model(InputPorts::template argument<I>(std::get<input_at[I]>(inputs))...,
          OutputPorts::template argument<O>(std::get<output_at[O]>(outputs))...);
  }
};

} // namespace tenon::inline TENON_ABI::detail
