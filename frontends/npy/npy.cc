#include "cofactor/frontends/npy/npy.h"

#include <zip.h>

#include <deque>

#include "absl/strings/strip.h"
#include "cofactor/frontends/files.h"
#include "cofactor/frontends/npy/format.h"
#include "cofactor/frontends/raw_tensor.h"

namespace cofactor {
namespace {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

absl::StatusOr<Archive> OpenArchive(const Path& path, int flags) {
  int code = 0;
  Archive archive(zip_open(path.c_str(), flags, &code), zip_discard);
  if (archive) return archive;
  if (code == ZIP_ER_NOZIP || code == ZIP_ER_INCONS || code == ZIP_ER_TRUNCATED_ZIP)
    return Invalid("it is not a .npz file, or it is cut off");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  absl::Status status = Invalid(zip_error_strerror(&error));
  zip_error_fini(&error);
  return status;
}

absl::StatusOr<Tensor> ReadMember(zip_t* archive, const zip_stat_t& member) {
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, member.index, 0), zip_fclose);
  if (!file) return Invalid(zip_strerror(archive));
  const auto damaged = [&] { return Invalid("it is damaged: ", zip_file_strerror(file.get())); };
  absl::StatusOr<Tensor> tensor = ReadNpy(member.size, [&](char* memory, size_t count) {
    return std::cmp_equal(zip_fread(file.get(), memory, count), count) ? absl::OkStatus()
                                                                       : damaged();
  });
  // The checksum is compared when a read meets the end.
  if (char beyond = 0; tensor.ok() && zip_fread(file.get(), &beyond, 1) != 0) return damaged();
  return tensor;
}

absl::StatusOr<NamedTensors> ReadArchive(const Path& path) {
  COFACTOR_ASSIGN_OR_RETURN(const Archive archive, OpenArchive(path, ZIP_RDONLY));
  NamedTensors tensors;
  for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
    zip_stat_t member;
    if (zip_stat_index(archive.get(), i, 0, &member) != 0)
      return Invalid(zip_strerror(archive.get()));
    const std::string name(absl::StripSuffix(member.name, ".npy"));
    if (tensors.contains(name)) return Invalid("it has two members named \"", name, "\"");
    COFACTOR_ASSIGN_OR_RETURN(
        tensors[name], Annotate(ReadMember(archive.get(), member), "member \"" + name + "\""));
  }
  return tensors;
}

absl::Status WriteArchive(const NamedTensors& tensors, const Path& path) {
  std::deque<NpyParts> members;  // read when the archive is closed
  COFACTOR_ASSIGN_OR_RETURN(Archive archive, OpenArchive(path, ZIP_CREATE | ZIP_TRUNCATE));
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const auto& [name, tensor] : tensors) {
    COFACTOR_ASSIGN_OR_RETURN(members.emplace_back(), EncodeNpy(tensor));
    NpyParts& parts = members.back();
    const std::array<zip_buffer_fragment_t, 2> fragments = {
        {{reinterpret_cast<zip_uint8_t*>(parts.header.data()), parts.header.size()},
         {static_cast<zip_uint8_t*>(parts.data.data()), parts.data.bytes()}}};
    zip_source_t* const source =
        zip_source_buffer_fragment(archive.get(), fragments.data(), fragments.size(), 0);
    const zip_int64_t index =
        zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) {
      zip_source_free(source);
      return Invalid("member \"", name, "\": ", zip_strerror(archive.get()));
    }
    zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0);
  }
  if (zip_close(archive.get()) != 0) {
    const bool full = zip_error_code_zip(zip_get_error(archive.get())) == ZIP_ER_WRITE;
    return {full ? absl::StatusCode::kResourceExhausted : absl::StatusCode::kInvalidArgument,
            zip_strerror(archive.get())};
  }
  std::ignore = archive.release();  // closing has freed it
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Tensor> LoadNpy(const Path& path) {
  COFACTOR_ASSIGN_OR_RETURN(InputFile file, InputFile::Open(path));
  return Annotate(ReadNpy(file.size(), file), path.string());
}

absl::StatusOr<NamedTensors> LoadNpz(const Path& path) {
  return Annotate(ReadArchive(path), path.string());
}

absl::Status SaveNpy(const Tensor& tensor, const Path& path) {
  COFACTOR_ASSIGN_OR_RETURN(const NpyParts parts, EncodeNpy(tensor));
  return ReplaceAtomically(
      path, [&](const Path& file) { return WriteFile(file, {parts.header, BytesOf(parts.data)}); });
}

absl::Status SaveNpz(const NamedTensors& tensors, const Path& path) {
  return ReplaceAtomically(path, [&](const Path& file) { return WriteArchive(tensors, file); });
}

}  // namespace cofactor
