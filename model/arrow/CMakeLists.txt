pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET GLOBAL libzstd)
find_program(FLATC flatc REQUIRED)

set(generated ${PROJECT_BINARY_DIR}/generated/model/arrow)
add_custom_command(OUTPUT ${generated}/ipc_generated.h DEPENDS ipc.fbs
  COMMAND ${FLATC} --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/ipc.fbs)

# A library of its own, since the installed SDK needs none of it.
deltaq_library(deltaq_arrow USES deltaq_text PkgConfig::ZSTD)
target_sources(deltaq_arrow PRIVATE ${generated}/ipc_generated.h)
