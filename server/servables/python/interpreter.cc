#include "server/servables/python/interpreter.h"

#include "server/base/log.h"

namespace stator {
namespace {

namespace fs = std::filesystem;

// Beside the binary in a build, and below its prefix once it is installed.
absl::StatusOr<fs::path> FindChildProgram() {
  constexpr std::string_view kProgram = "stator_child.py";
  std::error_code error;
  const fs::path folder = fs::read_symlink("/proc/self/exe", error).parent_path();
  const fs::path installed = folder.parent_path() / "share/stator/python" / kProgram;
  for (const fs::path& file : {folder / "python" / kProgram, installed}) {
    if (fs::exists(file, error)) return file;
  }
  return Invalid("Python models need ", installed.string(), ", which is missing");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Interpreter>> Interpreter::Start(const PythonModelFiles& files,
                                                                const Neighbours& neighbours,
                                                                std::shared_ptr<Bell> bell) {
  STATOR_ASSIGN_OR_RETURN(const fs::path program, FindChildProgram());
  // No bytecode is written, and print() is not buffered.
  STATOR_ASSIGN_OR_RETURN(auto child,
                          ChildProcess::Spawn({files.interpreter, "-B", "-u", program, files.folder,
                                               files.version, files.file}));
  return std::unique_ptr<Interpreter>(
      new Interpreter(files, neighbours, std::move(bell), std::move(child)));
}

bool Interpreter::Command(Datagram command) {
  sends_up_to_command_ = child_->send_count() + 1;
  return child_->Send(std::move(command));
}

absl::StatusOr<std::optional<Packet>> Interpreter::Await(std::chrono::milliseconds timeout) try {
  STATOR_ASSIGN_OR_RETURN(std::optional<Packet> packet,
                          child_->Receive(timeout, bell_->descriptor()));
  if (packet && packet->kind() == "done") return packet;
  if (packet) {
    Serve(*std::move(packet));
  } else {
    bell_->Silence();
  }
  calls_.SendAnswers(*child_);
  return std::nullopt;
} catch (const nlohmann::json::exception& error) {
  return absl::InternalError(Cat("its process cannot be understood: ", error.what()));
}

absl::StatusOr<Packet> Interpreter::Ask(const nlohmann::json& command,
                                        absl::FunctionRef<bool()> is_worth_waiting) {
  STATOR_ASSIGN_OR_RETURN(Datagram datagram, PacketWithoutTensors(command));
  Command(std::move(datagram));
  while (is_worth_waiting()) {
    STATOR_ASSIGN_OR_RETURN(std::optional<Packet> answer, Await(kPythonTick));
    if (!answer) continue;
    const auto failure = answer->head().find("failure");
    if (failure == answer->head().end()) return *std::move(answer);
    return Invalid(failure->is_string() ? Packet::Text(*failure) : "it failed");
  }
  return absl::DeadlineExceededError("its process did not answer in time");
}

void Interpreter::Serve(Packet request) {
  const nlohmann::json& head = request.head();
  const auto reply = [&](bool answer) {
    child_->Send(SmallPacket({{"call", head.at("call").get<int64_t>()}, {"answer", answer}}));
  };
  if (request.kind() == "log") {
    const std::string& level = Packet::Text(head.at("level"));
    const auto log = level == "error"     ? LogError
                     : level == "warning" ? LogWarning
                     : level == "info"    ? LogInfo
                                          : LogVerbose;
    log(Cat("model ", Quoted(files_.name), ": ", Packet::Text(head.at("message"))));
  } else if (request.kind() == "is_cancelled") {
    reply(!is_cancelled || is_cancelled(head.at("request").get<size_t>()));
  } else if (request.kind() == "is_ready") {
    reply(catalog_.IsReady({Packet::Text(head.at("model")), Packet::Text(head.at("version"))}));
  } else {
    calls_.Start(std::move(request), origin);
  }
}

}  // namespace stator
