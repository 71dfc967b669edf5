# Makes the target tenon::onnx if protozero is found. It is not exported, since an installation may
# be used on a machine that lacks protozero, or has gained it.

if(TARGET tenon::protozero AND NOT TARGET tenon::onnx)
  add_library(tenon::onnx INTERFACE IMPORTED GLOBAL)
  target_link_libraries(tenon::onnx INTERFACE tenon::tenon tenon::protozero)
endif()
