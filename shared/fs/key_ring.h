#pragma once

#include <array>

#include "shared/fs/file_system.h"

namespace redoubt {

// The encryption keys in a file, a line each. The first encrypts, and any decrypts.
class KeyRing {
 public:
  struct Key {
    std::uint64_t id = 0;  // Never 0. People are shown its lower half.
    std::array<unsigned char, 32> bytes{};
  };

  KeyRing() = default;
  // Throws Fault::kUsage.
  explicit KeyRing(Path file);
  // With no keys if `file` is empty.
  static KeyRing IfGiven(const Path& file) { return file.empty() ? KeyRing() : KeyRing(file); }
  // One new key, which only this process ever knows.
  static KeyRing Ephemeral();
  // The text of a file with one new key.
  static std::string Generate();

  const Path& file() const { return file_; }
  const std::vector<Key>& keys() const { return keys_; }
  // "the key 0a1b2c3d, which FILE lacks", or that none was given.
  std::string DescribeMissing(std::uint64_t id) const;

 private:
  Path file_;
  std::vector<Key> keys_;
};

// Hides values that need only be told apart: equal ones give equal digests, which are of no use without this
// object.
class Blinder {
 public:
  std::string Digest(std::string_view value) const;

 private:
  KeyRing ring_ = KeyRing::Ephemeral();
};

}  // namespace redoubt
