// The field numbers of onnx.proto, shared by the reader and the writer.
#pragma once

#include <cstdint>

#include <tenon/core/config.hpp>

namespace tenon::inline TENON_ABI::detail::proto::field {

using Number = std::uint32_t;

namespace model {
inline constexpr Number ir_version = 1, producer_name = 2, producer_version = 3, domain = 4,
                        model_version = 5, doc_string = 6, graph = 7, opset_import = 8,
                        metadata_props = 14, training_info = 20, functions = 25;
}
namespace training_info {
inline constexpr Number initialization = 1, algorithm = 2, initialization_binding = 3,
                        update_binding = 4;
}
namespace tensor_annotation {
inline constexpr Number tensor_name = 1, quant_parameter_tensor_names = 2;
}
namespace opset {
inline constexpr Number domain = 1, version = 2;
}
namespace key_value {
inline constexpr Number key = 1, value = 2;
}
namespace function {
inline constexpr Number name = 1, input = 4, output = 5, attribute = 6, node = 7, doc_string = 8,
                        opset_import = 9, domain = 10, attribute_proto = 11, value_info = 12,
                        overload = 13, metadata_props = 14;
}
namespace graph {
inline constexpr Number node = 1, name = 2, initializer = 5, doc_string = 10, input = 11,
                        output = 12, value_info = 13, quantization_annotation = 14,
                        sparse_initializer = 15, metadata_props = 16;
}
namespace node {
inline constexpr Number input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7,
                        doc_string = 6, overload = 8, metadata_props = 9;
}
namespace attribute {
inline constexpr Number name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8,
                        strings = 9, tensors = 10, graphs = 11, tp = 14, type_protos = 15,
                        type = 20, ref_attr_name = 21, sparse_tensor = 22, sparse_tensors = 23;
}
namespace value_info {
inline constexpr Number name = 1, type = 2, doc_string = 3, metadata_props = 4;
}
namespace type {
inline constexpr Number tensor_type = 1, sequence_type = 4, map_type = 5, opaque_type = 7,
                        sparse_tensor_type = 8, optional_type = 9, denotation = 6;
/// Within each of those.
inline constexpr Number elem_type = 1, shape = 2;
} // namespace type
namespace shape {
inline constexpr Number dim = 1;
}
namespace dimension {
inline constexpr Number dim_value = 1, dim_param = 2, denotation = 3;
}
namespace tensor {
inline constexpr Number dims = 1, data_type = 2, segment = 3, float_data = 4, int32_data = 5,
                        string_data = 6, int64_data = 7, name = 8, raw_data = 9, double_data = 10,
                        uint64_data = 11, doc_string = 12, external_data = 13, data_location = 14,
                        metadata_props = 16;
}
namespace sparse_tensor {
inline constexpr Number values = 1, indices = 2, dims = 3;
}

} // namespace tenon::inline TENON_ABI::detail::proto::field
