// A probe for containers that have no curl. It sends no secret, so like a kubelet's it takes any
// server's certificate unless it is given an authority.
#include <openssl/err.h>
#include <openssl/ssl.h>

#include <array>
#include <csignal>
#include <future>
#include <memory>
#include <new>
#include <regex>
#include <thread>

#include "absl/strings/ascii.h"
#include "server/cli/commands.h"

namespace stator {
namespace {

struct Target {
  bool is_tls = false;
  std::string host;  // An IPv6 address keeps its brackets.
  std::string port;
  std::string path;
};

absl::StatusOr<Target> TargetOf(const HealthOptions& options) {
  constexpr size_t kMaxUrlBytes = 1024;  // std::regex recurses on each character.
  const std::regex form(
      R"(http(s?)://(\[[0-9a-fA-F:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?((?:/[\w.~%-]+)*)/?)");
  std::smatch match;
  if (options.url.size() > kMaxUrlBytes || !std::regex_match(options.url, match, form) ||
      (match[3].matched && std::stoi(match[3]) > 65535)) {
    return Invalid("--url: expected http://HOST:PORT or https://HOST:PORT, received ",
                   Quoted(options.url));
  }
  const bool is_tls = match[1].length() != 0;
  return Target{is_tls, match[2], match[3].matched ? match[3].str() : (is_tls ? "443" : "80"),
                Cat(match[4].str(), "/v2/health/", options.live ? "live" : "ready")};
}

absl::StatusOr<TlsContext> ClientContext(const HealthOptions& options) {
  TlsContext owner(SSL_CTX_new(TLS_client_method()), SSL_CTX_free);
  SSL_CTX* const context = owner.get();
  if (context == nullptr) throw std::bad_alloc();
  if (!options.certificate.empty()) {
    STATOR_RETURN_IF_ERROR(UseIdentity(context, options.certificate, options.key));
  }
  if (options.authority.empty()) return owner;
  if (SSL_CTX_load_verify_file(context, options.authority.c_str()) != 1) {
    return Invalid("cannot use ", options.authority, " as an authority: ", TakeOpenSslError());
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  return owner;
}

// The start of the response. UNAVAILABLE if no connection could be made, and DATA_LOSS if one was
// but no HTTP came back. `tls` may be null.
absl::StatusOr<std::string> Fetch(const Target& target, SSL_CTX* tls) {
  const std::string address = Cat(target.host, ":", target.port);
  std::unique_ptr<BIO, decltype(&BIO_free_all)> stream(BIO_new_connect(address.c_str()),
                                                       BIO_free_all);
  if (stream == nullptr || BIO_do_connect(stream.get()) != 1) {
    return absl::UnavailableError(Cat("cannot connect: ", TakeOpenSslError()));
  }
  if (tls != nullptr) {
    BIO* const layer = BIO_new_ssl(tls, /*client=*/1);
    if (layer == nullptr) throw std::bad_alloc();
    stream.reset(BIO_push(layer, stream.release()));
    SSL* session = nullptr;
    BIO_get_ssl(layer, &session);
    std::string name = target.host;
    std::erase_if(name, [](char character) { return character == '[' || character == ']'; });
    SSL_set1_host(session, name.c_str());
    // The name, if it is not an address, also tells a proxy which certificate to show.
    if (X509_VERIFY_PARAM_get0_host(SSL_get0_param(session), 0) != nullptr) {
      SSL_set_tlsext_host_name(session, name.c_str());
    }
  }
  const std::string request =
      Cat("GET ", target.path, " HTTP/1.1\r\nHost: ", address, "\r\nConnection: close\r\n\r\n");
  std::array<char, 2048> buffer;
  size_t size = 0;
  if (BIO_puts(stream.get(), request.c_str()) > 0) {
    for (size_t count = 0;
         size < buffer.size() &&
         BIO_read_ex(stream.get(), &buffer[size], buffer.size() - size, &count) == 1;) {
      size += count;
    }
  }
  std::string response(buffer.data(), size);
  if (response.starts_with("HTTP/1.")) return response;
  return absl::DataLossError(ERR_peek_error() == 0 ? "no HTTP response"
                                                   : Cat("no HTTP response: ", TakeOpenSslError()));
}

absl::Status Probe(const HealthOptions& options, const Target& target, SSL_CTX* tls) {
  // So that one command line suits a server with TLS and without, unless it asks for an authority.
  const bool insists_on_tls = target.is_tls || !options.authority.empty();
  absl::StatusOr<std::string> response = Fetch(target, insists_on_tls ? tls : nullptr);
  if (!insists_on_tls && absl::IsDataLoss(response.status())) response = Fetch(target, tls);
  STATOR_RETURN_IF_ERROR(response.status());
  const std::string status_line = response->substr(0, response->find('\r'));
  if (absl::StripAsciiWhitespace(absl::ClippedSubstr(status_line, 8, 5)) == "200") {
    return absl::OkStatus();
  }
  const size_t head_end = response->find("\r\n\r\n");
  const std::string body = head_end == std::string::npos ? "" : response->substr(head_end + 4);
  return absl::UnavailableError(Cat("it answered ", Quoted(status_line), " with ", Quoted(body)));
}

}  // namespace

absl::Status CheckHealth(const HealthOptions& options, std::ostream& out) {
  std::signal(SIGPIPE, SIG_IGN);
  // Looking a name up cannot be given a deadline, so the probe has a thread that can be left
  // behind. OpenSSL must then not be torn down under it.
  OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, nullptr);
  STATOR_ASSIGN_OR_RETURN(const Target target, TargetOf(options));
  STATOR_ASSIGN_OR_RETURN(const TlsContext tls, ClientContext(options));
  std::packaged_task probe([=] { return Probe(options, target, tls.get()); });
  std::future<absl::Status> result = probe.get_future();
  std::thread(std::move(probe)).detach();
  const absl::Status status =
      result.wait_for(options.timeout) == std::future_status::ready
          ? result.get()
          : absl::DeadlineExceededError(Cat("no answer within ", options.timeout.count(), " ms"));
  const std::string_view state = options.live ? "live" : "ready";
  if (!status.ok()) return Within(Cat(options.url, " is not ", state), status);
  out << state << '\n';
  return absl::OkStatus();
}

}  // namespace stator
