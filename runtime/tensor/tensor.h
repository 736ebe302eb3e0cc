#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cofactor/runtime/tensor/device.h"
#include "cofactor/runtime/tensor/shape.h"

namespace cofactor {

// A dense, row-major array on some device. Copies of a Tensor share its memory.
class Tensor {
 public:
  // No tensor: see defined().
  Tensor() = default;

  // Uninitialised memory.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Shape shape, Device device = {});

  // Views the caller's memory, which must outlive the tensor unless `data` owns it.
  static Tensor Wrap(DType dtype, Shape shape, std::shared_ptr<void> data, Device device = {});

  template <class T>
  static Tensor Wrap(T* data, Shape shape, Device device = {}) {
    using Element = std::remove_const_t<T>;
    const std::shared_ptr<void> unowned(std::shared_ptr<void>(), const_cast<Element*>(data));
    return Wrap(DTypeOf<Element>(), std::move(shape), unowned, device);
  }

  // Views a row-major Eigen matrix.
  template <class Matrix>
    requires(static_cast<bool>(Matrix::IsRowMajor) || Matrix::ColsAtCompileTime == 1)
  static absl::StatusOr<Tensor> WrapMatrix(Matrix& matrix) {
    if (matrix.innerStride() != 1 ||
        (matrix.outerSize() > 1 && matrix.outerStride() != matrix.innerSize())) {
      return Invalid("the matrix is not contiguous: use Tensor::CopyMatrix");
    }
    return Wrap(matrix.data(), {matrix.rows(), matrix.cols()});
  }

  // Copies an Eigen matrix of any layout.
  template <class Matrix>
  static absl::StatusOr<Tensor> CopyMatrix(const Matrix& matrix) {
    using T = Matrix::Scalar;
    COFACTOR_ASSIGN_OR_RETURN(Tensor copy, Allocate(DTypeOf<T>(), {matrix.rows(), matrix.cols()}));
    std::ranges::copy(matrix.transpose().eval().reshaped(), copy.values<T>().begin());
    return copy;
  }

  // Copies `values`, which must have as many elements as `shape`.
  template <class T>
  static absl::StatusOr<Tensor> FromValues(Shape shape, const std::vector<T>& values) {
    return Vector(values).Reshaped(std::move(shape));
  }

  template <class T>
  static Tensor Vector(const std::vector<T>& values) {
    const std::shared_ptr<T[]> copy = std::make_shared_for_overwrite<T[]>(values.size());
    std::ranges::copy(values, copy.get());
    return Wrap(DTypeOf<T>(), {std::ssize(values)}, copy);
  }

  template <class T>
  static Tensor Scalar(T value) {
    return Wrap(DTypeOf<T>(), {}, std::make_shared<T>(value));
  }

  bool defined() const { return dtype_ != kNoType; }
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  TensorType type() const { return {dtype_, ToDims(shape_)}; }
  Device device() const { return device_; }
  int64_t size() const { return Product(shape_); }
  size_t bytes() const { return size() * SizeOf(dtype_); }
  void* data() const { return data_.get(); }
  const std::shared_ptr<void>& memory() const { return data_; }

  // The elements, or none unless this is a tensor of T on the CPU.
  template <class T>
  std::span<T> values() const {
    if (dtype_ != DTypeOf<std::remove_const_t<T>>() || !device_.is_cpu()) return {};
    return {static_cast<T*>(data()), static_cast<size_t>(size())};
  }

  // The same memory under another shape.
  absl::StatusOr<Tensor> Reshaped(Shape shape) const;
  // This tensor if it is on `device`, else a copy there.
  absl::StatusOr<Tensor> To(Device device) const;
  // This tensor on the CPU, converted as ONNX's Cast does. No copy if there is nothing to do.
  absl::StatusOr<Tensor> As(DType dtype) const;
  // A copy with memory of its own.
  absl::StatusOr<Tensor> Clone(Device device = {}) const;
  // Overwrites the elements with those of a tensor of the same type and shape, on any device.
  absl::Status CopyFrom(const Tensor& source) const;

 private:
  DType dtype_ = kNoType;
  Device device_;
  Shape shape_;
  std::shared_ptr<void> data_;
};

using NamedTensors = std::map<std::string, Tensor, std::less<>>;

}  // namespace cofactor
