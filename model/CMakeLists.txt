pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET GLOBAL liblz4)
pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET GLOBAL libxxhash)
find_package(OpenSSL 3 REQUIRED GLOBAL)

file(GLOB sources CONFIGURE_DEPENDS types/*.cc batch/*.cc codec/*.cc rules/*.cc wire/*.cc)
deltaq_library(deltaq_model SOURCES ${sources}
  USES deltaq_base absl::flat_hash_map absl::strings OpenSSL::Crypto PkgConfig::LZ4 PkgConfig::XXHASH)
target_include_directories(deltaq_model PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

if(DELTAQ_PROGRAMS)
  add_subdirectory(text)
  add_subdirectory(arrow)
endif()
