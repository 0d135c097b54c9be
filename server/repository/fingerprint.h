// Telling whether files have changed, without reading them.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>

namespace stator {

// For each path, through links: the identity, size and times of its file, or why there is none.
using Fingerprint = std::map<std::filesystem::path, std::array<int64_t, 5>>;

Fingerprint FingerprintOf(std::span<const std::filesystem::path> files);

// Of the files in and below `folder`, nearest first, and no more than about a thousand.
Fingerprint FingerprintBelow(const std::filesystem::path& folder);

// Whether the files are still as they were.
bool StillHolds(const Fingerprint& fingerprint);

// Whether `whole` has every file of `part`, in the same state, under whatever path.
bool Covers(const Fingerprint& whole, const Fingerprint& part);

}  // namespace stator
