// What the server and a Python child send each other. child/stator_channel.py is the other half.
//
// A packet is its tensors, each at a multiple of 64 bytes, then a JSON object, then that object's
// size in 8 bytes. The object gives a tensor as [name, datatype, shape, offset, size]. A small
// packet is one datagram; a large one lies in shared memory, and the datagram brings its
// descriptor.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/container/inlined_vector.h"
#include "nlohmann/json.hpp"
#include "runtime/core/tensor.h"
#include "server/base/file_descriptor.h"
#include "server/base/json_text.h"

namespace stator {

inline constexpr size_t kMaxDatagramBytes = size_t{64} << 10;

struct Datagram {
  std::string bytes;
  FileDescriptor memory;
};

// The head is written as text, since a tree of values costs more than a small model's run.
class PacketWriter {
 public:
  void Write(std::string_view json) { head_ += json; }
  void WriteString(std::string_view text) { AppendJsonString(head_, text); }
  void WriteNumber(std::integral auto number) { AppendJsonNumber(head_, number); }
  // Writes the comma that an element needs unless it is its array's first.
  void NextElement() {
    if (!head_.ends_with('[')) head_ += ',';
  }
  // As the next element. Its data must last until Seal().
  void WriteTensor(std::string_view name, const ValueView& tensor);
  absl::StatusOr<Datagram> Seal() &&;

 private:
  struct Piece {
    size_t offset;
    std::string_view bytes;
  };

  std::string head_;
  absl::InlinedVector<Piece, 8> pieces_;
  size_t size_ = 0;
};

absl::StatusOr<Datagram> PacketWithoutTensors(const nlohmann::json& head);
// The same for a head that is sure to fit a datagram.
inline Datagram SmallPacket(const nlohmann::json& head) {
  return PacketWithoutTensors(head).value();
}

// A packet from a child, in which nothing is trusted. Reading a field that is missing or of the
// wrong type throws nlohmann::json::exception.
class Packet {
 public:
  struct NamedValue {
    std::string_view name;
    ValueView value;
  };

  static absl::StatusOr<Packet> Open(Datagram datagram);

  const nlohmann::json& head() const { return head_; }
  const std::string& kind() const { return Text(head_.at("kind")); }
  static const std::string& Text(const nlohmann::json& field) {
    return field.get_ref<const std::string&>();
  }
  // From an entry in head(). Valid for as long as the packet, which may move.
  absl::StatusOr<NamedValue> TensorAt(const nlohmann::json& entry) const;

 private:
  Packet() = default;

  std::shared_ptr<const void> owner_;
  std::string_view tensors_;
  nlohmann::json head_;
};

}  // namespace stator
