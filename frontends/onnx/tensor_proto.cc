#include "cofactor/frontends/onnx/tensor_proto.h"

#include "absl/strings/numbers.h"
#include "cofactor/frontends/onnx/onnx.h"
#include "cofactor/frontends/raw_tensor.h"

namespace cofactor {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<DType> ElementTypeFrom(int number) {
  for (const DType dtype : kAllTypes.List()) {
    if (dtype == number) return dtype;
  }
  const std::string& name = onnx::TensorProto::DataType_Name(number);
  return Unsupported("the element type ", name.empty() ? absl::StrCat(number) : name,
                     " is not supported");
}

// The low `width` bytes of each value: narrow types are stored in wider fields.
template <class Values>
std::string Packed(const Values& values, size_t width) {
  std::string bytes;
  for (const auto& value : values)
    bytes.append(reinterpret_cast<const char*>(&value), std::min(width, sizeof(value)));
  return bytes;
}

std::string TypedFieldBytes(const onnx::TensorProto& proto, DType dtype) {
  const size_t width = SizeOf(dtype);
  if (dtype == kFloat32 || dtype == kComplex64) return Packed(proto.float_data(), width);
  if (dtype == kFloat64 || dtype == kComplex128) return Packed(proto.double_data(), width);
  if (dtype == kUint32 || dtype == kUint64) return Packed(proto.uint64_data(), width);
  return dtype == kInt64 ? Packed(proto.int64_data(), width) : Packed(proto.int32_data(), width);
}

bool IsInside(const Path& file, const Path& folder) {
  return std::ranges::mismatch(folder, file).in1 == folder.end();
}

// A model may name only files in its own folder, or in the one that it is a link into: a Hugging
// Face cache links both the model and its data into one other folder.
absl::StatusOr<Path> ResolveLocation(const std::string& location, const Path& model) {
  try {
    const Path folder = fs::canonical(fs::absolute(model).parent_path());
    const Path resolved_folder = fs::canonical(model).parent_path();
    Path file =
        fs::weakly_canonical((fs::exists(folder / location) ? folder : resolved_folder) / location);
    if (!IsInside(file, folder) && !IsInside(file, resolved_folder))
      return Invalid("it lies outside the model's folder");
    if (!fs::is_regular_file(file))
      return absl::NotFoundError("there is no such file beside the model");
    return file;
  } catch (const fs::filesystem_error& error) {
    return Invalid(error.code().message());
  }
}

absl::StatusOr<Tensor> ReadExternal(const onnx::TensorProto& proto, const Path& model, DType dtype,
                                    const Shape& shape) {
  uint64_t length = Product(shape) * SizeOf(dtype);
  std::string location;
  uint64_t offset = 0;
  for (const auto& entry : proto.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &length))) {
      return Invalid("the ", entry.key(), " \"", entry.value(),
                     "\" of its external data is not a number");
    }
  }
  const std::string context = "external data \"" + location + "\"";
  COFACTOR_ASSIGN_OR_RETURN(const Path path, Annotate(ResolveLocation(location, model), context));
  COFACTOR_ASSIGN_OR_RETURN(const InputFile file, Annotate(InputFile::Open(path, offset), context));
  if (length > file.size()) {
    return Invalid(context, ": it has ", file.size(), " bytes from offset ", offset,
                   " on, and not ", length, ": it may be cut off");
  }
  return Annotate(ReadTensor(dtype, shape, length, file), context);
}

}  // namespace

absl::StatusOr<Tensor> FromProto(const onnx::TensorProto& proto, const std::optional<Path>& file) {
  COFACTOR_ASSIGN_OR_RETURN(const DType dtype, ElementTypeFrom(proto.data_type()));
  const Shape shape(proto.dims().begin(), proto.dims().end());
  COFACTOR_RETURN_IF_ERROR(CheckShape(shape));
  if (proto.data_location() != onnx::TensorProto::EXTERNAL) {
    if (proto.has_raw_data()) return TensorFromBytes(dtype, shape, proto.raw_data());
    return TensorFromBytes(dtype, shape, TypedFieldBytes(proto, dtype));
  }
  if (!file) return Invalid("it has external data, but the model is not from a file");
  return ReadExternal(proto, *file, dtype, shape);
}

// The indices are offsets, or rows of coordinates.
absl::StatusOr<Tensor> FromProto(const onnx::SparseTensorProto& proto,
                                 const std::optional<Path>& file) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor values, FromProto(proto.values(), file));
  const Shape shape(proto.dims().begin(), proto.dims().end());
  COFACTOR_ASSIGN_OR_RETURN(Tensor dense, Tensor::Allocate(values.dtype(), shape));
  std::memset(dense.data(), 0, dense.bytes());
  if (values.size() == 0) return dense;

  COFACTOR_ASSIGN_OR_RETURN(const Tensor indices, FromProto(proto.indices(), file));
  const Shape sizes = indices.shape().size() == 1 ? Shape{dense.size()} : shape;
  if (indices.dtype() != kInt64 || indices.size() != values.size() * std::ssize(sizes))
    return Invalid("its indices are ", ToString(indices.type()), ", for ", values.size(),
                   " values");
  const size_t width = SizeOf(values.dtype());
  const int64_t* index = indices.values<int64_t>().data();
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t offset = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size)
        return Invalid("the index ", *index, " is out of range for the shape ", ToString(shape));
      offset = offset * size + *index++;
    }
    BytesOf(values).copy(static_cast<char*>(dense.data()) + offset * width, width, i * width);
  }
  return dense;
}

absl::StatusOr<TensorType> FromProto(const onnx::TypeProto& proto) {
  if (!proto.has_tensor_type()) return Unsupported("it is not a tensor, or has no type");
  TensorType type;
  COFACTOR_ASSIGN_OR_RETURN(type.dtype, ElementTypeFrom(proto.tensor_type().elem_type()));
  if (!proto.tensor_type().has_shape()) return type;
  type.dims.emplace();
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    // Exporters write -1 and "?" for any size, so those do not say that two sizes are equal.
    const bool nameless =
        dim.dim_param() == "?" || dim.dim_param() == "-1" || dim.dim_param() == "None";
    type.dims->push_back(dim.has_dim_value() && dim.dim_value() >= 0
                             ? Dim(dim.dim_value())
                             : Dim(nameless ? "" : dim.dim_param()));
  }
  return type;
}

absl::StatusOr<onnx::TensorProto> ToProto(const Tensor& tensor, const std::string& name) {
  COFACTOR_ASSIGN_OR_RETURN(const Tensor host, tensor.To({}));
  onnx::TensorProto proto;
  proto.set_name(name);
  proto.set_data_type(host.dtype());
  proto.mutable_dims()->Add(host.shape().begin(), host.shape().end());
  proto.set_raw_data(BytesOf(host));
  return proto;
}

onnx::TypeProto ToProto(const TensorType& type) {
  onnx::TypeProto proto;
  proto.mutable_tensor_type()->set_elem_type(type.dtype);
  if (!type.dims) return proto;
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *type.dims) {
    auto& added = *shape.add_dim();
    if (dim.size) added.set_dim_value(*dim.size);
    if (!dim.name.empty()) added.set_dim_param(dim.name);
  }
  return proto;
}

absl::StatusOr<std::string> Serialize(const google::protobuf::MessageLite& message) {
  if (message.ByteSizeLong() > INT32_MAX)
    return Unsupported("ONNX's format holds at most 2 GiB in one file");
  return message.SerializeAsString();
}

absl::StatusOr<Tensor> LoadTensorProto(const Path& path) {
  COFACTOR_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  onnx::TensorProto proto;
  if (!proto.ParseFromString(bytes) || !proto.has_data_type())
    return Invalid(path.string(), ": it is not an ONNX tensor, or it is cut off");
  return Annotate(FromProto(proto, path), path.string());
}

absl::Status SaveTensorProto(const Tensor& tensor, const std::string& name, const Path& path) {
  COFACTOR_ASSIGN_OR_RETURN(const onnx::TensorProto proto, ToProto(tensor, name));
  COFACTOR_ASSIGN_OR_RETURN(const std::string bytes, Serialize(proto));
  return ReplaceAtomically(path, [&](const Path& file) { return WriteFile(file, {bytes}); });
}

}  // namespace cofactor
