#include "server/transport/grpcpp/call.h"

#include "grpc/byte_buffer.h"
#include "runtime/core/clock.h"
#include "server/rpc/methods.h"

namespace stator {
namespace {

// We turn grpc++'s decompression off, since it has no limit, and only its C type says what came.
Coding CodingOf(const grpc::ByteBuffer& buffer) {
  static_assert(sizeof(buffer) == sizeof(grpc_byte_buffer*));
  const grpc_byte_buffer* raw = nullptr;
  std::memcpy(&raw, reinterpret_cast<const char*>(&buffer), sizeof(buffer));
  if (raw->data.raw.compression == GRPC_COMPRESS_NONE) return Coding::kIdentity;
  return raw->data.raw.compression == GRPC_COMPRESS_GZIP ? Coding::kGzip : Coding::kDeflate;
}

absl::Status Copy(const grpc::ByteBuffer& buffer, size_t max_bytes, WireMessage& message) try {
  if (buffer.Length() > max_bytes) {
    return absl::ResourceExhaustedError(Cat("the message has more than ", max_bytes, " bytes"));
  }
  std::vector<grpc::Slice> slices;
  if (!buffer.Dump(&slices).ok()) return absl::InternalError("the message cannot be read");
  message.coding = CodingOf(buffer);
  ReserveMessage(message.bytes, buffer.Length());
  for (const grpc::Slice& slice : slices) {
    STATOR_RETURN_IF_ERROR(
        message.Append({reinterpret_cast<const char*>(slice.begin()), slice.size()}));
  }
  return absl::OkStatus();
} catch (const std::bad_alloc&) {
  return absl::ResourceExhaustedError("the server is out of memory");
}

}  // namespace

void GrpcppCall::Listen(CallQueue& queue) {
  auto* const call = new GrpcppCall(queue);
  call->context_.AsyncNotifyWhenDone(call->Expect(call->on_end_));
  queue.service.RequestCall(&call->context_, &call->stream_, queue.events.get(), queue.events.get(),
                            call->Expect(call->on_open_));
}

Event GrpcppCall::Handler(void (GrpcppCall::*handle)(bool ok)) {
  return [this, handle](bool ok) {
    --pending_events_;
    (this->*handle)(ok);
    Advance();
  };
}

void GrpcppCall::OnOpen(bool ok) {
  if (!ok) {
    --pending_events_;  // A call that never started gets no done event.
    is_over_ = true;
    return;
  }
  Listen(queue_);
  open_.emplace(queue_.open_calls);
  queue_.calls.insert(this);
  if (is_over_) return;  // The client left before we heard that it had come.
  metadata_.path = context_.method();
  for (const auto& [key, value] : context_.client_metadata()) {
    metadata_.Read({key.data(), key.size()}, {value.data(), value.size()});
  }
  // Any later deadline, which includes gRPC's "none", could overflow a count of nanoseconds.
  const auto left = context_.deadline() - std::chrono::system_clock::now();
  if (left < std::chrono::years(1)) {
    metadata_.deadline_nanos = NowNanos() + std::chrono::nanoseconds(left).count();
  }
  const absl::Status status = StartRpc(*this, /*is_crowded=*/false, rpc_);
  if (!status.ok()) Finish(status);
}

void GrpcppCall::OnRead(bool ok) {
  if (is_over_) return;
  if (!ok) return rpc_->EndOfMessages(absl::OkStatus());
  WireMessage message;
  message.share = ByteBudget::Share(account_);
  const absl::Status status = Copy(received_, rpc_->max_message_bytes(), message);
  received_.Clear();
  if (!status.ok()) return rpc_->EndOfMessages(status);
  is_reading_ = false;
  rpc_->Receive(message);
}

void GrpcppCall::OnWritten(bool ok) {
  writing_since_ = kNever;
  reply_.Clear();
  if (!ok && !is_over_) Finish(absl::CancelledError("a reply could not be sent"));
}

void GrpcppCall::Advance() {
  if (rpc_ != nullptr && !is_over_ && writing_since_ == kNever) Write();
  if (rpc_ != nullptr && !is_over_ && !is_reading_ && rpc_->WantsMessage()) {
    is_reading_ = true;
    stream_.Read(&received_, Expect(on_read_));
  }
  if (rpc_ != nullptr && is_over_) rpc_->Cancel();
  if (!is_over_ || pending_events_ != 0 || (rpc_ != nullptr && rpc_->is_busy())) return;
  queue_.calls.erase(this);
  delete this;
}

void GrpcppCall::Write() {
  if (rpc_->TakeReply(reply_)) {
    // grpc++ may keep the bytes beyond the write.
    auto* const bytes = new std::string(std::move(reply_.bytes));
    const grpc::Slice slice(
        bytes->data(), bytes->size(), [](void* owner) { delete static_cast<std::string*>(owner); },
        bytes);
    writing_since_ = NowNanos();
    stream_.Write(grpc::ByteBuffer(&slice, 1), Expect(on_written_));
  } else if (const std::optional<absl::Status>& result = rpc_->Result()) {
    Finish(*result);
  }
}

void GrpcppCall::Finish(const absl::Status& status) {
  is_over_ = true;
  // The two libraries number their codes alike.
  stream_.Finish({static_cast<grpc::StatusCode>(status.code()), StatusText(status)},
                 Expect(on_end_));
}

void GrpcppCall::CancelIfWritingSince(int64_t nanos) {
  if (writing_since_ < nanos) context_.TryCancel();
}

}  // namespace stator
