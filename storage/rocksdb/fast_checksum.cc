// RocksDB takes a CRC-32C of every byte that it logs, and Debian's build does
// so without the processor's instruction for it. The linker's --wrap sends
// those calls here.

#include <isa-l/crc.h>

#include <cstddef>
#include <cstdint>

namespace deltaq::storage {

// Stands in for rocksdb::crc32c::Extend. RocksDB passes less than 2 GiB at
// once.
uint32_t ExtendCrc32c(uint32_t crc, const char* data, size_t size) __asm__(
    "__wrap__ZN7rocksdb6crc32c6ExtendEjPKcm");

uint32_t ExtendCrc32c(uint32_t crc, const char* data, size_t size) {
  auto* bytes = reinterpret_cast<unsigned char*>(const_cast<char*>(data));
  return ~crc32_iscsi(bytes, static_cast<int>(size), ~crc);
}

}  // namespace deltaq::storage
