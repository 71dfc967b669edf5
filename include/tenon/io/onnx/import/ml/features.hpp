// The operators of ai.onnx.ml that prepare features.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include <tenon/io/onnx/import/ml/common.hpp>

namespace tenon::inline TENON_ABI::detail::importer::ml {

/// One value for all the features, or one for each.
inline Var for_features(Site& site, std::string_view name, Var x, const Array& values) {
  const Index features = x.rank() == 0 ? 1 : x.extent(-1);
  if (values.size() != 1 && !is_symbolic(features)) require_length(name, values.size(), features);
  return parameter(site, name, values.size() == 1 ? values.reshaped({}) : values, note::buffer);
}

inline Results import_scaler(Site& site) {
  Var x = widened(site.input());
  const auto read = [&](std::string_view name) {
    const Reals values = reals(site, name);
    return for_features(site, name, x, array_of(x.dtype(), {values.size()}, values));
  };
  if (site.is_set("offset")) x = x - read("offset");
  if (site.is_set("scale")) x = x * read("scale");
  return cast(x, DType::f32);
}

inline Results import_normalizer(Site& site) {
  const Var x = with_rank(cast(site.input(), DType::f32), 1, 2, "the input");
  const std::string_view kind = site.choice("norm", {"MAX", "L1", "L2"});
  const Ints axis{x.rank() - 1};
  const Var norm = kind == "MAX"  ? amax(x, axis, Reduced::keep)
                   : kind == "L1" ? sum(abs(x), axis, Reduced::keep)
                                  : sqrt(sum(x * x, axis, Reduced::keep));
  return x / where(norm == 0, 1, norm);
}

inline Results import_imputer(Site& site) {
  const Var x = site.input();
  const double real = site.real("replaced_value_float", 0);
  const Index whole = site.integer("replaced_value_int64", 0);
  const Reals reals_given = reals(site, "imputed_value_floats");
  const Ints wholes_given = site.integers("imputed_value_int64s", {});
  const bool is_real = is_floating(x.dtype());
  const std::string_view name = is_real ? "imputed_value_floats" : "imputed_value_int64s";
  const Array values = is_real ? array_of(x.dtype(), {reals_given.size()}, reals_given)
                               : array_of(x.dtype(), {wholes_given.size()}, wholes_given);
  if (values.size() == 0) fail("attribute '", name, "' is missing");
  const Var is_missing = !is_real ? x == whole : std::isnan(real) ? is_nan(x) : x == real;
  return where(is_missing, for_features(site, name, x, values), x);
}

inline Results import_binarizer(Site& site) {
  const double threshold = site.real("threshold", 0);
  const Var x = site.input();
  return cast(as_real(x) > threshold, x.dtype());
}

inline Results import_one_hot_encoder(Site& site) {
  const Var x = site.input();
  const Var categories = constant(site, "categories", site.integers("cats_int64s"));
  Var is_it = unsqueeze(cast(x, DType::i64), {x.rank()}) == categories;
  if (is_floating(x.dtype())) is_it = is_it & ~unsqueeze(is_nan(x), {x.rank()});
  if (!site.flag("zeros", true))
    is_it = site.checked(is_it, amax(~amax(is_it, {x.rank()})), "a category is not known");
  return cast(is_it, DType::f32);
}

/// LabelEncoder's keys or values.
inline Array encoder_list(Site& site, std::string_view kind) {
  if (const std::string name = join(kind, "_tensor"); site.is_set(name)) {
    const Array given = site.tensor(name);
    return given.reshaped({given.size()});
  }
  if (const std::string name = join(kind, "_floats"); site.is_set(name)) {
    const Reals values = reals(site, name);
    return array_of(DType::f32, {values.size()}, values);
  }
  const Ints& values = site.attribute(join(kind, "_int64s"), AttributeKind::ints).ints;
  return Array::of<Index>({values.size()}, values);
}

/// `values`, and then the default.
inline Array with_default(Site& site, const Array& values) {
  Array all(values.dtype(), {values.size() + 1});
  copy_elements(all.view(), 0, values.view(), 0, values.size());
  const double real = site.real("default_float", -0.0F);
  const Index whole = site.integer("default_int64", -1);
  site.ignore("default_string");
  if (site.is_set("default_tensor")) {
    const Array given = site.tensor("default_tensor");
    if (given.size() != 1 || given.dtype() != values.dtype())
      fail("attribute 'default_tensor' must be one ", name_of(values.dtype()));
    copy_elements(all.view(), values.size(), given.view(), 0);
  } else if (is_floating(values.dtype())) all.set(values.size(), real);
  else all.set(values.size(), whole);
  return all;
}

/// Looks numbers up among keys, of which the last counts if one is repeated.
template <class Key> class Encoder {
public:
  /// The last of `values` is the default.
  Encoder(Site& site, const Array& keys, Array values)
      : site_(site), values_(std::move(values)), absent_(keys.size()), of_nan_(absent_) {
    for (Index i = 0; i < keys.size(); ++i) {
      const Key key = keys.get<Key>(i);
      (key != key ? of_nan_ : positions_[key]) = i;
    }
  }

  Var encode(Var x) const {
    if constexpr (std::is_integral_v<Key>) return is_compact() ? from_table(x) : by_search(x);
    else return where(is_nan(x), pick(values_at({of_nan_}), 0), by_search(x));
  }

private:
  Var values_at(IntSpan positions) const {
    const Array picked(values_.dtype(), {positions.size()});
    for (Index i = 0; i < positions.size(); ++i)
      copy_elements(picked.view(), i, values_.view(), positions[i]);
    return constant(site_, "values", picked);
  }

  bool is_compact() const {
    constexpr Index most_entries_for_a_key = 16;
    if (positions_.empty()) return false;
    const Index lowest = positions_.begin()->first;
    const Index highest = positions_.rbegin()->first;
    return lowest > -max_elements && highest < max_elements &&
           highest - lowest < most_entries_for_a_key * std::ssize(positions_);
  }

  /// The table has the default at both ends.
  Var from_table(Var x) const {
    const Index first = positions_.begin()->first - 1;
    const Index last = positions_.rbegin()->first + 1;
    Ints table = Ints::filled(last + 1 - first, absent_);
    for (const auto& [key, position] : positions_) table[key - first] = position;
    return gather(values_at(table), clip(x, first, last) - first);
  }

  /// A binary search, written out. The last key is repeated up to a power of two.
  Var by_search(Var x) const {
    Vec<Key> keys;
    Ints positions;
    for (const auto& [key, position] : positions_) {
      keys.push_back(key);
      positions.push_back(position);
    }
    const auto count = static_cast<Index>(std::bit_ceil(positions_.size()));
    keys.resize(count, keys.empty() ? Key{} : Key{keys.back()});
    positions.resize(count, positions.empty() ? absent_ : Index{positions.back()});
    positions.push_back(absent_);
    const Var sorted = constant(site_, "keys", array_of(x.dtype(), {count}, keys));
    Var at = site_.graph.scalar(DType::i64, 0);
    for (Index step = count / 2; step > 0; step /= 2)
      at = where(gather(sorted, at + step) <= x, at + step, at);
    return gather(values_at(positions), where(gather(sorted, at) == x, at, count));
  }

  Site& site_;
  Array values_;
  Index absent_;
  Index of_nan_;
  std::map<Key, Index> positions_;
};

inline Results import_label_encoder(Site& site) {
  const Array keys = encoder_list(site, "keys");
  const Array values = encoder_list(site, "values");
  if (keys.size() != values.size())
    fail("there are ", keys.size(), " keys, but ", values.size(), " values");
  const Var x = site.input();
  if (x.dtype() != keys.dtype())
    fail("the input is ", operands_text({x}), ", but the keys are ", name_of(keys.dtype()));
  if (is_floating(x.dtype()))
    return Encoder<double>(site, keys, with_default(site, values)).encode(x);
  return Encoder<Index>(site, keys, with_default(site, values)).encode(cast(x, DType::i64));
}

inline Results import_array_feature_extractor(Site& site) {
  const Var x = with_rank(site.input(), 1, max_rank, "the input");
  const Var picked = gather(x, as_vector(site.input(1)), -1);
  return x.rank() == 1 ? unsqueeze(picked, {0}) : picked;
}

/// Each input is cut, or padded with zeros, to its stated number of features.
inline Results import_feature_vectorizer(Site& site) {
  Vec<Var> parts = site.inputs();
  const Ints widths = integers(site, "inputdimensions", parts.size());
  if (!are_within(widths, 0)) fail("attribute 'inputdimensions' is out of range");
  for (Index i = 0; i < parts.size(); ++i) {
    const Var x = with_rank(cast(parts[i], DType::f32), 1, max_rank, "an input");
    const Var rows = x.rank() == 1 ? as_rows(x) : flatten(x, 1);
    parts[i] = reshape_to(pad_axis(rows, 1, 0, widths[i] - extent_of(rows, 1)),
                          {extent_of(rows, 0), widths[i]});
  }
  return concat(parts, 1);
}

/// A tensor stands for the maps; see class_labels.hpp.
inline Results import_zip_map(Site& site) {
  site.ignore("classlabels_int64s");
  site.ignore("classlabels_strings");
  return as_rows(site.input());
}

inline constexpr Entry feature_entries[] = {
    {"ai.onnx.ml.ArrayFeatureExtractor", 1, "", import_array_feature_extractor},
    {"ai.onnx.ml.Binarizer", 1, "threshold", import_binarizer},
    {"ai.onnx.ml.FeatureVectorizer", 1, "inputdimensions", import_feature_vectorizer},
    {"ai.onnx.ml.Imputer", 1,
     "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
     import_imputer},
    {"ai.onnx.ml.LabelEncoder", 2,
     "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
     "keys_tensor values_floats values_int64s values_tensor",
     import_label_encoder},
    {"ai.onnx.ml.Normalizer", 1, "norm", import_normalizer},
    {"ai.onnx.ml.OneHotEncoder", 1, "cats_int64s zeros", import_one_hot_encoder},
    {"ai.onnx.ml.Scaler", 1, "offset scale", import_scaler},
    {"ai.onnx.ml.ZipMap", 1, "classlabels_int64s classlabels_strings", import_zip_map},
};

} // namespace tenon::inline TENON_ABI::detail::importer::ml
