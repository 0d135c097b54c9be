#include "server/servables/python/packet.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace stator {
namespace {

constexpr size_t kTensorAlignment = 64;

bool WriteAt(int file, std::string_view bytes, size_t offset) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (written <= 0) return false;
    bytes.remove_prefix(written);
    offset += written;
  }
  return true;
}

bool IsWhole(const ValueView& tensor) {
  const auto count = static_cast<size_t>(tensor.shape.elements());
  if (tensor.type.dtype != DType::kString) {
    return tensor.type.is_plain() && tensor.bytes == count * ElementSize(tensor.type.dtype);
  }
  if (tensor.bytes < count * sizeof(uint64_t)) return false;
  const std::span<const uint64_t> ends = tensor.as<uint64_t>().first(count);
  return std::ranges::is_sorted(ends) &&
         tensor.bytes - ends.size_bytes() == (ends.empty() ? 0 : ends.back());
}

}  // namespace

void PacketWriter::WriteTensor(std::string_view name, const ValueView& tensor) {
  NextElement();
  Write("[");
  WriteString(name);
  Write(",\"");
  Write(ToString(tensor.type.dtype));
  Write("\",[");
  for (const int64_t dim : tensor.shape.dims()) {
    NextElement();
    WriteNumber(dim);
  }
  Write("],");
  WriteNumber(size_);
  Write(",");
  WriteNumber(tensor.bytes);
  Write("]");
  pieces_.push_back({size_, {tensor.as<char>().data(), tensor.bytes}});
  size_ += (tensor.bytes + kTensorAlignment - 1) / kTensorAlignment * kTensorAlignment;
}

absl::StatusOr<Datagram> PacketWriter::Seal() && {
  const uint64_t head_size = head_.size();
  head_.append(reinterpret_cast<const char*>(&head_size), sizeof(head_size));
  pieces_.push_back({size_, head_});
  if (size_ + head_.size() <= kMaxDatagramBytes) {
    std::string whole(size_ + head_.size(), '\0');
    for (const auto& [offset, bytes] : pieces_) bytes.copy(&whole[offset], bytes.size());
    return Datagram{std::move(whole)};
  }
  FileDescriptor memory(memfd_create("stator-packet", MFD_CLOEXEC));
  const auto write = [&](const Piece& piece) {
    return WriteAt(memory.get(), piece.bytes, piece.offset);
  };
  if (!memory.is_open() || !std::ranges::all_of(pieces_, write)) {
    return absl::UnavailableError(Cat("there is no shared memory for its tensors: ", LastError()));
  }
  return Datagram{"-", std::move(memory)};  // An empty one would read as the socket's end.
}

absl::StatusOr<Datagram> PacketWithoutTensors(const nlohmann::json& head) {
  PacketWriter writer;
  writer.Write(head.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  return std::move(writer).Seal();
}

absl::StatusOr<Packet> Packet::Open(Datagram datagram) {
  Packet packet;
  std::string_view whole;
  if (const int memory = datagram.memory.get(); datagram.memory.is_open()) {
    // Sealed, so that it can neither change after it is checked nor shrink under the mapping.
    if (fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_WRITE) != 0) {
      return Invalid("its shared memory cannot be sealed: ", LastError());
    }
    const auto size = static_cast<size_t>(lseek(memory, 0, SEEK_END));
    void* const mapped = mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, memory, 0);
    if (mapped == MAP_FAILED) return Invalid("its shared memory cannot be mapped: ", LastError());
    packet.owner_ = std::shared_ptr<void>(mapped, [size](void* start) { munmap(start, size); });
    whole = {static_cast<const char*>(mapped), size};
  } else {
    const auto bytes = std::make_shared<std::string>(std::move(datagram.bytes));
    packet.owner_ = bytes;
    whole = *bytes;
  }
  uint64_t head_size = 0;
  if (whole.size() < sizeof(head_size)) return Invalid("a packet is cut short");
  whole.remove_suffix(sizeof(head_size));
  std::memcpy(&head_size, whole.data() + whole.size(), sizeof(head_size));
  if (head_size > whole.size()) return Invalid("a packet is cut short");
  packet.tensors_ = whole.substr(0, whole.size() - head_size);
  packet.head_ = nlohmann::json::parse(whole.substr(packet.tensors_.size()), nullptr, false);
  if (!packet.head_.is_object()) return Invalid("a packet is not JSON");
  return packet;
}

absl::StatusOr<Packet::NamedValue> Packet::TensorAt(const nlohmann::json& entry) const {
  const std::string& name = Text(entry.at(0));
  const absl::StatusOr<Shape> shape = Shape::Checked(entry.at(2).get<std::vector<int64_t>>());
  if (!shape.ok()) return Within(Cat("tensor ", Quoted(name)), shape.status());
  const auto offset = entry.at(3).get<size_t>();
  const auto size = entry.at(4).get<size_t>();
  if (offset % kTensorAlignment == 0 && offset <= tensors_.size() &&
      size <= tensors_.size() - offset) {
    const ValueView value{{ParseDType(Text(entry.at(1)))}, *shape, size, tensors_.data() + offset};
    if (IsWhole(value)) return NamedValue{name, value};
  }
  return Invalid("tensor ", Quoted(name), ": its data does not suit its datatype and shape");
}

}  // namespace stator
