// The flags of `stator serve` that concern the network and its security. A header only, so that
// CLI11 is compiled once.
#pragma once

#include "CLI/CLI.hpp"
#include "server/frontend/frontends.h"

namespace stator {

// `options` must outlive `command`, whose callback is the caller's.
inline void AddFrontendFlags(CLI::App& command, FrontendOptions& options) {
  const CLI::Range port(0, 65535);
  command.add_option("--host", options.host, "The address to listen on")->capture_default_str();
  command.add_option("--grpc-port", options.grpc_port, "0 picks a free port")
      ->check(port)
      ->capture_default_str();
  command.add_option("--http-port", options.http_port, "0 picks a free port")
      ->check(port)
      ->capture_default_str();
}

}  // namespace stator
