// Views of other libraries' tensors. They are known by their members, so none is included.
#pragma once

#include <tenon/expr/view.hpp>

namespace tenon::inline TENON_ABI {
namespace detail {

/// Where another library keeps its elements. Strides count elements.
template <class T> struct ForeignMemory {
  T* first;
  Ints shape;
  Ints strides;
};

template <class X>
concept Mdspan = requires(const X& x) {
  x.data_handle();
  x.mapping();
};

template <class X>
concept EigenMatrix = requires(X& x) {
  x.data();
  x.rowStride();
  x.colStride();
};

template <class X>
concept DlpackTensor = requires(const X& x) {
  x.byte_offset;
  x.dtype.lanes;
};

template <Mdspan X> auto memory_of(const X& x, Index /*rank*/) {
  ForeignMemory<typename X::element_type> memory{x.data_handle(), {}, {}};
  if constexpr (X::rank() > 0) {
    for (std::size_t axis = 0; axis < X::rank(); ++axis) {
      memory.shape.push_back(static_cast<Index>(x.extent(axis)));
      memory.strides.push_back(static_cast<Index>(x.stride(axis)));
    }
  }
  return memory;
}

/// A row or a column may be seen with one axis.
template <EigenMatrix X> auto memory_of(X& x, Index rank) {
  using Memory = ForeignMemory<std::remove_pointer_t<decltype(x.data())>>;
  if (rank == 1 && x.cols() == 1) return Memory{x.data(), {x.rows()}, {x.rowStride()}};
  if (rank == 1 && x.rows() == 1) return Memory{x.data(), {x.cols()}, {x.colStride()}};
  return Memory{x.data(), {x.rows(), x.cols()}, {x.rowStride(), x.colStride()}};
}

/// DLPack's `DLDataTypeCode`.
constexpr int dlpack_code(DType type) {
  if (type == DType::boolean) return 6;
  if (type == DType::bf16) return 4;
  if (is_floating(type)) return 2;
  return is_unsigned(type) ? 1 : 0;
}

template <Element T, DlpackTensor X> ForeignMemory<T> dlpack_memory(const X& x) {
  constexpr int cpu = 1;
  if (static_cast<int>(x.device.device_type) != cpu)
    fail(ErrorKind::bad_input, "view: the DLPack tensor is not in the processor's memory");
  if (x.dtype.code != dlpack_code(dtype_of<T>) || x.dtype.bits != 8 * sizeof(T) ||
      x.dtype.lanes != 1)
    fail(ErrorKind::bad_input, "view: the DLPack tensor does not hold ", name_of(dtype_of<T>));
  const IntSpan shape(x.shape, x.ndim);
  return {reinterpret_cast<T*>(static_cast<char*>(x.data) + x.byte_offset), shape,
          x.strides == nullptr ? dense_strides(shape) : Ints(IntSpan(x.strides, x.ndim))};
}

/// The stride of an axis of one element means nothing, and libraries differ in what they put there.
template <class Extents, class Steps, class T>
View<T, Extents, Steps> checked_view(const ForeignMemory<T>& memory) {
  const IntSpan shape = items_of<Extents>;
  const IntSpan strides = items_of<Steps>;
  if (memory.shape != shape)
    fail(ErrorKind::bad_input, "view: the shape is ", describe(memory.shape), ", not ",
         describe(shape));
  for (Index axis = 0; axis < shape.size(); ++axis)
    if (shape[axis] > 1 && memory.strides[axis] != strides[axis])
      fail(ErrorKind::bad_input, "view: the strides are ", describe(memory.strides), ", not ",
           describe(strides), "; state them as a last argument, such as Strides<1, 3>{}");
  return View<T, Extents, Steps>(memory.first);
}

template <class X, Index... Extents> struct UsualStrides {
  using Type = DenseStrides<Shape<Extents...>>;
};
template <EigenMatrix X, Index Rows, Index Columns>
  requires(!bool{X::IsRowMajor})
struct UsualStrides<X, Rows, Columns> {
  using Type = Strides<1, Rows>;
};

} // namespace detail

/// A view of a `std::mdspan`, or of an Eigen matrix, map or block. The shape and strides are
/// checked; unless given, the strides are dense, in Eigen's own order or else row by row.
///
///     Eigen::Matrix3f matrix;
///     view_of<3, 3>(matrix) = 1;
template <Index... Extents, class X,
          class Steps = typename detail::UsualStrides<std::remove_cvref_t<X>, Extents...>::Type>
  requires detail::Mdspan<X> || detail::EigenMatrix<X>
auto view_of(X&& foreign, Steps /*strides*/ = {}) {
  static_assert(
      !requires { requires std::is_same_v<X, typename X::PlainObject>; },
      "view_of: the view would outlive this temporary matrix");
  return detail::checked_view<Shape<Extents...>, Steps>(
      detail::memory_of(foreign, sizeof...(Extents)));
}

/// The same for a `DLTensor`, whose device and element type are checked too:
/// `view_of<float, 3, 4>(tensor)`.
template <Element T, Index... Extents, detail::DlpackTensor X,
          class Steps = detail::DenseStrides<Shape<Extents...>>>
auto view_of(const X& tensor, Steps /*strides*/ = {}) {
  return detail::checked_view<Shape<Extents...>, Steps>(detail::dlpack_memory<T>(tensor));
}

} // namespace tenon::inline TENON_ABI
