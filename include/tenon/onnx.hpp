// ONNX models. Beyond what <tenon/tenon.hpp> needs, this needs protozero.
#pragma once

#include <tenon/io/onnx/import.hpp>
#include <tenon/io/onnx/save.hpp>
#include <tenon/io/onnx/weights.hpp>
